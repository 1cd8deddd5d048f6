/* ONNX's own test data. Every case must give the right answer, or be refused with a reason.
 * ONNX_TEST_DATA names another copy of the data, and then every refusal is printed. */
#include "tests/onnx/suite.h"
#include "tools/onnx/import.h"
#include "tools/onnx/tensors.h"
#include "tools/onnx/wire.h"

#include <glob.h>
#include <math.h>
#include <oprun/element.h>
#include <stdlib.h>
#include <unistd.h>

/* With the least that must pass of Debian's copy, which is that of ONNX 1.12. */
static const struct {
    const char *name;
    int least;
} sets[] = {{"node", 440}, {"simple", 5}, {"pytorch-converted", 59}, {"pytorch-operator", 30}};

/* The data holds bf16 as UINT16, since NumPy has no such type. */
static oprun_status read_tensor(const char *path, const char *name, int32_t expected_type,
                                tensor_set *set, oprun_tensor **out_tensor, oprun_error *error) {
    ProtobufCMessage *message;
    size_t bytes;
    OPRUN_TRY(wire_read(&onnx__tensor_proto__descriptor, path, &message, &bytes, error));
    Onnx__TensorProto *proto = (Onnx__TensorProto *)message;
    if (expected_type == OPRUN_BF16) {
        proto->data_type = ONNX__TENSOR_PROTO__DATA_TYPE__BFLOAT16;
    }
    onnx_files files = {.bytes = bytes};
    oprun_tensor like;
    oprun_status status = onnx_tensor_describe(&files, proto, &like, error);
    like.name = name;
    status = status == OPRUN_OK ? tensor_set_add(set, &like, out_tensor, error) : status;
    status = status == OPRUN_OK ? onnx_tensor_read(&files, proto, *out_tensor, error) : status;
    protobuf_c_message_free_unpacked(message, NULL);
    return status;
}

/* The tolerances of ONNX's runner, and a last bit for the halves. */
static oprun_status compare(const oprun_tensor *actual, const oprun_tensor *expected,
                            oprun_error *error) {
    if (actual->type != expected->type || !oprun_same_shape(actual, expected)) {
        return oprun_fail(error, OPRUN_FAULT, "%s is %s, not %s", expected->name,
                          oprun_shape(actual).text, oprun_shape(expected).text);
    }
    double relative = actual->type == OPRUN_BF16 ? 0x1p-7 : 1e-3;
    for (int64_t i = 0; i < oprun_count(actual); i++) {
        double got = oprun_load(actual, i);
        double wanted = oprun_load(expected, i);
        bool is_right = !oprun_is_float(actual->type)
                            ? oprun_load_integer(actual, i) == oprun_load_integer(expected, i)
                        : isfinite(wanted) ? fabs(got - wanted) <= 1e-7 + relative * fabs(wanted)
                                           : got == wanted || (isnan(got) && isnan(wanted));
        if (!is_right) {
            return oprun_fail(error, OPRUN_FAULT, "%s has %.9g at %lld, not %.9g", expected->name,
                              got, (long long)i, wanted);
        }
    }
    return OPRUN_OK;
}

/* Gives OPRUN_INVALID for a refusal, and OPRUN_FAULT for a wrong answer. */
static oprun_status run_case(const test_runtime *runtime, const char *folder, computation *job,
                             tensor_set *feeds, tensor_set *answers, oprun_error *error) {
    char path[1024];
    size_t index;
    const json_t *entry;
    oprun_tensor *tensor;
    snprintf(path, sizeof path, "%s/model.onnx", folder);
    OPRUN_TRY(onnx_import(path, &(onnx_options){.plugins = runtime->plugins}, &job->source, error));
    json_array_foreach (json_object_get(job->source->document, "inputs"), index, entry) {
        snprintf(path, sizeof path, "%s/test_data_set_0/input_%zu.pb", folder, index);
        if (read_tensor(path, json_text_at(entry, "name"),
                        oprun_type_named(json_text_at(entry, "type")), feeds, &tensor,
                        error) != OPRUN_OK) {
            return OPRUN_FAULT;
        }
    }
    OPRUN_TRY(computation_run(job, runtime, &feeds->tensors, error));
    json_array_foreach (json_object_get(job->source->document, "outputs"), index, entry) {
        const oprun_tensor *actual = plan_result(job->work, (int32_t)index);
        snprintf(path, sizeof path, "%s/test_data_set_0/output_%zu.pb", folder, index);
        if (read_tensor(path, json_string_value(entry), actual->type, answers, &tensor, error) !=
            OPRUN_OK) {
            return OPRUN_FAULT;
        }
        OPRUN_TRY(compare(actual, tensor, error));
    }
    snprintf(path, sizeof path, "%s/test_data_set_0/output_%zu.pb", folder, index);
    return access(path, F_OK) != 0 ? OPRUN_OK : oprun_fail(error, OPRUN_FAULT, "an output is lost");
}

/* Any other means that a converter has misread a valid model. Four cases of CastLike feed a tensor
 * that contradicts their own declaration. */
static bool is_fair_reason(const char *message) {
    return strstr(message, "not supported") || strstr(message, "reasons above") ||
           strstr(message, "shape mismatch: 'like'");
}

START_TEST(every_case_passes_or_is_refused) {
    const char *other = getenv("ONNX_TEST_DATA");
    const char *root = other ? other : "/usr/share/libonnx-testdata/data";
    glob_t cases;
    if (glob(text_of("%s/%s/test_*", root, sets[_i].name), 0, NULL, &cases) != 0) {
        printf("SKIP ONNX's %s cases: install libonnx-testdata\n", sets[_i].name);
        return;
    }
    test_runtime *runtime = test_runtime_start((test_runtime_options){.threads = 1});
    int passed = 0;
    int wrong = 0;
    for (size_t i = 0; i < cases.gl_pathc; i++) {
        computation job = {0};
        tensor_set feeds = {0};
        tensor_set answers = {0};
        oprun_error error = {""};
        oprun_status status = run_case(runtime, cases.gl_pathv[i], &job, &feeds, &answers, &error);
        bool is_refused = status == OPRUN_INVALID && is_fair_reason(error.message);
        bool is_wrong = status != OPRUN_OK && !is_refused;
        passed += status == OPRUN_OK;
        wrong += is_wrong;
        if (is_wrong || (is_refused && other)) {
            printf("%s %s: %s\n", is_wrong ? "WRONG" : "refused",
                   strrchr(cases.gl_pathv[i], '/') + 1, error.message);
        }
        computation_clear(&job);
        tensor_set_clear(&feeds);
        tensor_set_clear(&answers);
    }
    printf("%s: %d of %zu cases pass\n", sets[_i].name, passed, cases.gl_pathc);
    fflush(stdout);
    globfree(&cases);
    test_runtime_stop(runtime);
    ck_assert_int_eq(wrong, 0);
    ck_assert_int_ge(passed, other ? 0 : sets[_i].least);
}
END_TEST

TCase *conformance_tests(void) {
    TCase *tests = tcase_create("conformance");
    tcase_add_loop_test(tests, every_case_passes_or_is_refused, 0, sizeof sets / sizeof *sets);
    return tests;
}
