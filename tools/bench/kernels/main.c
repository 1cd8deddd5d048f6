/* Chooses the rows, and prints them as Markdown tables. */
#include "bench.h"

#include "tools/cli/peak.h"

#include <cblas.h>
#include <errno.h>
#include <fnmatch.h>
#include <getopt.h>
#include <math.h>
#include <omp.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static const char usage[] =
    "usage: kernel_bench [options] [PATTERN...]\n"
    "Times the rows whose names match a pattern, such as 'gemm*' or '* 3x3/1 * dw'; else all.\n"
    "  --alone        leave out OpenBLAS and oneDNN\n"
    "  --error        also give each convolution's error against f64\n"
    "  --batch N      another batch for the convolutions\n"
    "  --layer SIZES  time this convolution: batch,in,out,size,kernel,stride; repeatable\n"
    "  --plugin NAME  as for oprun\n"
    "OMP_NUM_THREADS sets the threads, and OPRUN_ISA the instruction set, of all three.\n";

enum {
    HUGE_PAGE = 2 << 20,
    LEAST_RUNS = 5,
    MOST_RUNS = 100,
    MOST_LAYERS = 64,
};

typedef struct options {
    bool is_alone;
    bool shows_error;
    int batch;
    layer given[MOST_LAYERS + 1];
    char **patterns;
    registry *plugins;
} options;

void die(const char *what, const char *why) {
    fprintf(stderr, "kernel_bench: %s: %s\n", what, why);
    exit(1);
}

void *allocate(size_t bytes) {
    bytes = (bytes / HUGE_PAGE + 1) * HUGE_PAGE;
    void *block = aligned_alloc(HUGE_PAGE, bytes);
    if (!block) {
        die("allocating", strerror(errno));
    }
    madvise(block, bytes, MADV_HUGEPAGE);
    return block;
}

float *random_floats(int64_t count) {
    static uint64_t state = 1;
    float *values = allocate(count * sizeof *values);
    for (int64_t index = 0; index < count; index++) {
        state = state * 6364136223846793005u + 1442695040888963407u;
        values[index] = (float)((int32_t)(state >> 40) - (1 << 23)) * 0x1p-23f;
    }
    return values;
}

double seconds_of(void (*work)(void *context), void *context) {
    work(context);
    double best = INFINITY;
    double total = 0;
    for (int runs = 0; runs < LEAST_RUNS || (total < 0.03 && runs < MOST_RUNS); runs++) {
        double start = omp_get_wtime();
        work(context);
        double seconds = omp_get_wtime() - start;
        best = fmin(best, seconds);
        total += seconds;
    }
    return best;
}

static bool is_wanted(const options *asked, const char *name) {
    for (char **pattern = asked->patterns; *pattern; pattern++) {
        if (fnmatch(*pattern, name, 0) == 0) {
            return true;
        }
    }
    return !asked->patterns[0];
}

typedef struct peak_run {
    const peak_loops *loops;
    double multiply_adds;
} peak_run;

static void multiply_in_registers(void *context) {
    peak_run *run = context;
    double done = 0;
#pragma omp parallel reduction(+ : done)
    done += run->loops->multiply_add();
    run->multiply_adds = done;
}

/* Measured anew for each row, since a machine's speed drifts. */
static double peak_flops(const options *asked) {
    peak_run run = {.loops = &KIT_BUILD_FOR(asked->plugins->host.isa, peak_loops)};
    double seconds = seconds_of(multiply_in_registers, &run);
    return 2 * run.multiply_adds / seconds;
}

static void print_timing(timing took, double flop, double peak_rate) {
    printf(" %.3f | %.0f%% | %s |", took.seconds * 1e3, 100 * flop / took.seconds / peak_rate,
           took.method);
}

static void print_header(const options *asked, const char *rows, const char *peer, bool has_error) {
    const char *error = has_error ? " Error |" : "";
    printf("\n| %s | Peak, GFLOP/s | oprun, ms | Of peak | Kernel |%s", rows, error);
    if (!asked->is_alone) {
        printf(" %s, ms | Of peak | Method |%s Speed-up |", peer, error);
    }
    printf("\n|");
    for (int column = 5 + has_error + !asked->is_alone * (4 + has_error); column > 0; column--) {
        printf("---|");
    }
    printf("\n");
}

static oprun_tensor random_matrix(int rows, int columns) {
    return (oprun_tensor){.size = sizeof(oprun_tensor),
                          .type = OPRUN_F32,
                          .rank = 2,
                          .dims = {rows, columns},
                          .data = random_floats((int64_t)rows * columns)};
}

/* y = x weight^T, as fc has it. */
static void multiply_by_openblas(void *context) {
    const oprun_tensor *matrices = context;
    int rows = (int)matrices[ROLE_Y].dims[0];
    int columns = (int)matrices[ROLE_Y].dims[1];
    int depth = (int)matrices[ROLE_X].dims[1];
    cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasTrans, rows, columns, depth, 1,
                matrices[ROLE_X].data, depth, matrices[ROLE_WEIGHT].data, depth, 0,
                matrices[ROLE_Y].data, columns);
}

/* Lets the idle threads of one library stop spinning before the other is timed. */
static void let_threads_sleep(void) {
    usleep(150000);
}

static void time_products(const options *asked) {
    static const int sizes[][3] = {{256, 256, 256},  {1024, 1024, 1024}, {2048, 2048, 2048},
                                   {128, 128, 3136}, {128, 256, 100},    {16, 1000, 2048}};
    int printed = 0;
    for (size_t index = 0; index < sizeof sizes / sizeof *sizes; index++) {
        const int *size = sizes[index];
        char name[64];
        snprintf(name, sizeof name, "gemm %dx%dx%d", size[0], size[1], size[2]);
        if (!is_wanted(asked, name)) {
            continue;
        }
        if (printed++ == 0) {
            print_header(asked, "Rows x columns x depth", "OpenBLAS", false);
        }
        oprun_tensor matrices[ROLES] = {random_matrix(size[0], size[1]),
                                        random_matrix(size[0], size[2]),
                                        random_matrix(size[1], size[2])};
        const oprun_tensor *inputs[3] = {&matrices[ROLE_X], &matrices[ROLE_WEIGHT]};
        double flop = 2.0 * size[0] * size[1] * size[2];
        let_threads_sleep();
        double peak_rate = peak_flops(asked);
        timing ours = time_ours(asked->plugins, "fc", "{}", inputs, &matrices[ROLE_Y]);
        printf("| %s | %.0f |", name, peak_rate * 1e-9);
        print_timing(ours, flop, peak_rate);
        if (!asked->is_alone) {
            let_threads_sleep();
            timing theirs = {seconds_of(multiply_by_openblas, matrices), openblas_get_corename()};
            print_timing(theirs, flop, peak_rate);
            printf(" %.2f |", theirs.seconds / ours.seconds);
        }
        printf("\n");
        for (int matrix = 0; matrix < ROLES; matrix++) {
            free(matrices[matrix].data);
        }
    }
}

static void print_convolution(const options *asked, const problem *work, timing took,
                              double peak_rate) {
    const layer *conv = &work->conv;
    double flop = 2.0 * (double)oprun_count(&work->tensors[ROLE_Y]) * conv->in_channels *
                  conv->kernel * conv->kernel;
    print_timing(took, flop, peak_rate);
    if (asked->shows_error) {
        printf(" %.1e |", problem_error(work));
    }
}

static void time_convolution(const options *asked, const char *name, layer conv, role result) {
    static const char *const ops[ROLES] = {"conv", "conv_grad_input", "conv_grad_weight"};
    problem work = problem_create(conv, result);
    char attrs[64];
    snprintf(attrs, sizeof attrs, "{\"stride\": %d, \"pad\": %d}", conv.stride, conv.kernel / 2);
    const oprun_tensor *inputs[3] = {&work.tensors[ROLE_X], &work.tensors[ROLE_WEIGHT],
                                     result == ROLE_Y ? NULL : &work.tensors[ROLE_Y]};
    double peak_rate = peak_flops(asked);
    timing ours = time_ours(asked->plugins, ops[result], attrs, inputs, &work.tensors[result]);
    printf("| %s | %.0f |", name, peak_rate * 1e-9);
    print_convolution(asked, &work, ours, peak_rate);
    if (!asked->is_alone) {
        timing theirs = time_onednn(&work);
        print_convolution(asked, &work, theirs, peak_rate);
        printf(" %.2f |", theirs.seconds / ours.seconds);
    }
    printf("\n");
    fflush(stdout);
    problem_destroy(&work);
}

static void time_convolutions(const options *asked) {
    static const char *const results[ROLES] = {"y", "dx", "dw"};
    int printed = 0;
    for (const layer *next = asked->given[0].name ? asked->given : layers; next->name; next++) {
        layer conv = *next;
        conv.images = asked->batch > 0 ? asked->batch : conv.images;
        for (role result = 0; result < ROLES; result++) {
            char name[128];
            snprintf(name, sizeof name, "%s %dx%d/%d %d>%d @%d %s", conv.name, conv.kernel,
                     conv.kernel, conv.stride, conv.in_channels, conv.out_channels, conv.size,
                     results[result]);
            if (!is_wanted(asked, name)) {
                continue;
            }
            if (printed++ == 0) {
                print_header(asked, "Convolution", "oneDNN", asked->shows_error);
                let_threads_sleep();
            }
            time_convolution(asked, name, conv, result);
        }
    }
}

/* Reads `count` numbers from 1 to 65536, with commas between them. */
static void read_sizes(const char *text, int count, int *out_sizes) {
    const char *at = text;
    for (int index = 0; index < count; index++) {
        char *end;
        long size = strtol(at, &end, 10);
        if (size < 1 || size > 65536 || *end != (index + 1 < count ? ',' : '\0')) {
            die(text, "expected sizes from 1 to 65536; see --help");
        }
        out_sizes[index] = (int)size;
        at = end + 1;
    }
}

static void add_layer(options *asked, const char *text) {
    int sizes[6];
    read_sizes(text, 6, sizes);
    layer *free_entry = asked->given;
    while (free_entry->name) {
        free_entry++;
    }
    if (sizes[4] % 2 == 0 || free_entry == asked->given + MOST_LAYERS) {
        die(text, sizes[4] % 2 == 0 ? "the kernel must be odd" : "too many layers");
    }
    *free_entry = (layer){text, sizes[0], sizes[1], sizes[2], sizes[3], sizes[4], sizes[5]};
}

/* OpenBLAS takes a CPU that is newer than itself for a very old one. It reads the variable that
 * corrects this while it is loaded, so the program has to start again. */
static void match_peers_to(const char *isa, char **arguments) {
    bool is_avx2 = strcmp(isa, "avx2") == 0;
    const char *core = is_avx2 ? "Haswell" : strcmp(isa, "avx512") == 0 ? "SkylakeX" : NULL;
    const char *given = getenv("OPENBLAS_CORETYPE");
    if (core && (!given || strcmp(given, core) != 0)) {
        setenv("OPENBLAS_CORETYPE", core, 1);
        execv("/proc/self/exe", arguments);
        die("starting again", strerror(errno));
    }
    if (is_avx2) {
        limit_onednn_to_avx2();
    }
}

/* Two of OpenMP's threads that land on one core spin against each other for milliseconds. */
static void pin_threads(void) {
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) {
        return;
    }
#pragma omp parallel
    {
        int before = omp_get_thread_num() % CPU_COUNT(&allowed);
        int core = 0;
        while (!CPU_ISSET(core, &allowed) || before-- > 0) {
            core++;
        }
        cpu_set_t own;
        CPU_ZERO(&own);
        CPU_SET(core, &own);
        sched_setaffinity(0, sizeof own, &own);
    }
}

int main(int count, char **arguments) {
    static const struct option known[] = {{"alone", no_argument, NULL, 'a'},
                                          {"error", no_argument, NULL, 'e'},
                                          {"batch", required_argument, NULL, 'b'},
                                          {"layer", required_argument, NULL, 'l'},
                                          {"plugin", required_argument, NULL, 'p'},
                                          {"help", no_argument, NULL, 'h'},
                                          {0}};
    options asked = {0};
    pool memory = {0};
    list folders = {0};
    list requests = {0};
    bool has_memory = list_push(&memory, &folders, PLUGIN_FOLDER);
    for (int flag; (flag = getopt_long(count, arguments, "h", known, NULL)) != -1;) {
        asked.is_alone |= flag == 'a';
        asked.shows_error |= flag == 'e';
        if (flag == 'b') {
            read_sizes(optarg, 1, &asked.batch);
        } else if (flag == 'l') {
            add_layer(&asked, optarg);
        } else if (flag == 'p') {
            has_memory &= list_push(&memory, &requests, optarg);
        } else if (flag == 'h' || flag == '?') {
            fputs(usage, flag == 'h' ? stdout : stderr);
            return flag == 'h' ? 0 : 2;
        }
    }
    asked.patterns = arguments + optind;

    oprun_error error = {"out of memory"};
    if (!has_memory ||
        registry_create(getenv("OPRUN_ISA"), NULL, NULL, &asked.plugins, &error) != OPRUN_OK ||
        registry_load(asked.plugins, &folders, &requests, &error) != OPRUN_OK) {
        die("loading the plugins", error.message);
    }
    match_peers_to(asked.plugins->host.isa, arguments);
    pin_threads();
    printf("%d threads, %s\n", omp_get_max_threads(), asked.plugins->host.isa);
    if (!asked.given[0].name) {
        time_products(&asked);
    }
    time_convolutions(&asked);
    registry_destroy(asked.plugins);
    pool_clear(&memory);
    return 0;
}
