/* Tensors as .npy files. */
#include "core/base/file.h"
#include "core/base/path.h"
#include "kit/data/convert.h"
#include "kit/data/npy.h"
#include "tools/cli/app.h"

const char *tensor_file(pool *owner, const char *folder, const char *name) {
    char *file = name ? pool_format(owner, "%s.npy", name) : NULL;
    for (char *at = file; at && (at = strpbrk(at, "/:"));) {
        *at = '_';
    }
    return path_join(owner, folder, file);
}

oprun_status tensor_write(pool *owner, const char *path, const oprun_tensor *tensor,
                          oprun_error *error) {
    oprun_tensor stored = *tensor;
    if (tensor->type == OPRUN_BF16) {
        stored.type = OPRUN_F32; /* NumPy has no bf16 */
        stored.data = pool_allocate(owner, oprun_bytes(&stored), 1);
        OPRUN_TRY(stored.data ? kit_convert(tensor, &stored, error) : no_memory(error));
    }
    char header[512];
    file_part parts[] = {{header, kit_npy_header(&stored, header, sizeof header)},
                         {stored.data, oprun_bytes(&stored)}};
    return file_replace(path, parts, 2, error);
}
