/* Trains line_fit.graph from this program's own buffers, on its own loop. Usage: train GRAPH */
#include <oprun/oprun.h>
#include <uv.h>

enum {
    ROWS = 32,
    STEPS = 300
};

static oprun_runtime *runtime;
static float x[ROWS][2], y[ROWS];
static int steps;

/* Runs on the loop each time a step has ended, and starts the next. */
static void next_step(void *loop, oprun_status status, const oprun_error *cause) {
    oprun_error error;
    if (status != OPRUN_OK) {
        fprintf(stderr, "step %d: %s\n", steps + 1, cause->message);
        return;
    }
    if (cause && ++steps == STEPS) {
        return;
    }
    for (int row = 0; row < ROWS; row++) {
        x[row][0] = (float)((steps + row * 7) % 11) / 5 - 1;
        x[row][1] = (float)((steps + row * 3) % 13) / 6 - 1;
        y[row] = 2 * x[row][0] - 3 * x[row][1];
    }
    if (oprun_start(runtime, OPRUN_TRAIN, loop, next_step, loop, &error) != OPRUN_OK) {
        fprintf(stderr, "%s\n", error.message);
    }
}

static oprun_status train(const char *graph, oprun_error *error) {
    oprun_config config = {sizeof config, .plugins = (const char *[]){"checker:numerics", NULL}};
    OPRUN_TRY(oprun_open(graph, &config, &runtime, error));
    OPRUN_TRY(oprun_bind(runtime, "x", OPRUN_F32, 2, (int64_t[]){ROWS, 2}, x, error));
    OPRUN_TRY(oprun_bind(runtime, "y", OPRUN_F32, 2, (int64_t[]){ROWS, 1}, y, error));
    next_step(uv_default_loop(), OPRUN_OK, NULL);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);

    const oprun_tensor *weight;
    OPRUN_TRY(oprun_get(runtime, "fit.weight", &weight, error));
    printf("y = %.2f a %+.2f b\n", ((float *)weight->data)[0], ((float *)weight->data)[1]);
    return oprun_save(runtime, "trained.bin", error);
}

int main(int count, char **words) {
    oprun_error error = {"usage: train GRAPH"};
    oprun_status status = count == 2 ? train(words[1], &error) : OPRUN_INVALID;
    if (status != OPRUN_OK) {
        fprintf(stderr, "%s\n", error.message);
    }
    oprun_close(runtime);
    return status != OPRUN_OK || steps < STEPS;
}
