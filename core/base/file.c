#include "core/base/file.h"

#include "core/base/error.h"
#include "core/base/path.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool write_parts(int file, const file_part *parts, size_t count) {
    for (size_t i = 0; i < count; i++) {
        for (size_t done = 0; done < parts[i].bytes;) {
            ssize_t written =
                write(file, (const char *)parts[i].data + done, parts[i].bytes - done);
            if (written < 0 && errno != EINTR) {
                return false;
            }
            done += written > 0 ? (size_t)written : 0;
        }
    }
    return true;
}

/* Returns 0, or the errno of the first call that failed. */
static int write_and_close(int file, const file_part *parts, size_t count, bool sync) {
    if (file < 0) {
        return errno;
    }
    int cause = write_parts(file, parts, count) && (!sync || fsync(file) == 0) ? 0 : errno;
    if (close(file) != 0 && cause == 0) {
        cause = errno;
    }
    return cause;
}

/* Makes a rename durable. Some file systems cannot, and the file is whole either way. */
static void sync_folder(const char *path) {
    char name[PATH_MAX];
    snprintf(name, sizeof name, "%.*s.", (int)(path_leaf(path) - path), path);
    int folder = open(name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0) {
        fsync(folder);
        close(folder);
    }
}

static int replace_regular(const char *path, const file_part *parts, size_t count) {
    char temporary[PATH_MAX + 32];
    snprintf(temporary, sizeof temporary, "%.*s.%.200s.%d.tmp", (int)(path_leaf(path) - path), path,
             path_leaf(path), (int)gettid());
    int file = open(temporary, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0666);
    int cause = write_and_close(file, parts, count, true);
    if (cause == 0 && rename(temporary, path) != 0) {
        cause = errno;
    }
    if (cause == 0) {
        sync_folder(path);
    } else {
        unlink(temporary);
    }
    return cause;
}

oprun_status file_replace(const char *path, const file_part *parts, size_t count,
                          oprun_error *error) {
    /* A rename would replace a link, a pipe or a device itself instead of writing to it. */
    char resolved[PATH_MAX];
    struct stat about;
    int cause;
    if (stat(path, &about) == 0 && !S_ISREG(about.st_mode)) {
        cause = write_and_close(open(path, O_WRONLY | O_CLOEXEC), parts, count, false);
    } else {
        cause = replace_regular(realpath(path, resolved) ? resolved : path, parts, count);
    }
    if (cause != 0) {
        return oprun_fail(error, OPRUN_FAILED, "cannot write %s: %s", path, strerror(cause));
    }
    return OPRUN_OK;
}

bool file_is_same(const char *a, const char *b) {
    struct stat first;
    struct stat second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

oprun_status file_make_folder(const char *path, oprun_error *error) {
    char partial[PATH_MAX];
    size_t length = strlen(path);
    if (length == 0 || length >= sizeof partial) {
        return oprun_fail(error, OPRUN_INVALID, "'%.80s' cannot name a folder", path);
    }
    for (size_t end = 1; end <= length; end++) {
        if (path[end] != '/' && path[end] != '\0') {
            continue;
        }
        snprintf(partial, sizeof partial, "%.*s", (int)end, path);
        struct stat about;
        int cause = mkdir(partial, 0777) == 0 ? 0 : errno;
        if (cause != 0 && (stat(partial, &about) != 0 || !S_ISDIR(about.st_mode))) {
            return oprun_fail(error, OPRUN_FAILED, "cannot make the folder %s: %s", partial,
                              cause == EEXIST ? "a file has that name" : strerror(cause));
        }
    }
    return OPRUN_OK;
}

void file_explain_stand_in(const char *path, oprun_error *error) {
    char start[64] = "";
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    bool is_read = file >= 0 && read(file, start, sizeof start - 1) > 0;
    if (file >= 0) {
        close(file);
    }
    const char *text = start + strspn(start, " \t\r\n");
    if (is_read && strstr(text, "version https://git-lfs") == text) {
        oprun_describe(error, "%s is only a Git LFS pointer; fetch the file with `git lfs pull`",
                       path);
    } else if (is_read &&
               (strncasecmp(text, "<!doctype", 9) == 0 || strncasecmp(text, "<html", 5) == 0)) {
        oprun_describe(error, "%s is a web page; download the file itself", path);
    }
}
