/* The bytes of .npy, IDX and gzip files. */
#include "fixture.h"
#include "kit/data/npy.h"

#include <stdlib.h>
#include <unistd.h>

static const struct {
    const char *file; /* starts with the stored type, as NumPy names it */
    int32_t type;
} samples[] = {
    {"i1.npy", OPRUN_I32},
    {"i2.npy", OPRUN_I32},
    {"i4.npy", OPRUN_I32},
    {"i8.npy", OPRUN_I64},
    {"u1.npy", OPRUN_U8},
    {"u2.npy", OPRUN_I32},
    {"u4.npy", OPRUN_I64},
    {"u8.npy", OPRUN_I64},
    {"f2.npy", OPRUN_F16},
    {"f4.npy", OPRUN_F32},
    {"f8.npy", OPRUN_F64},
    {"i2_big.npy", OPRUN_I32},
    {"u4_big.npy", OPRUN_I64},
    {"i8_big.npy", OPRUN_I64},
    {"f2_big.npy", OPRUN_F16},
    {"f4_big.npy", OPRUN_F32},
    {"f8_big.npy", OPRUN_F64},
    {"f4_fortran.npy", OPRUN_F32},
    {"i2_big_fortran.npy", OPRUN_I32},
    {"f4_version2.npy", OPRUN_F32},
    {"f4_version3.npy", OPRUN_F32},
    {"f4.npy.gz", OPRUN_F32},
};

static const char *const idx_samples[] = {"u1.idx", "i1.idx", "i2.idx",   "i4.idx",
                                          "f4.idx", "f8.idx", "u1.idx.gz"};

/* See sample() in make_files.py. */
static void assert_sample(const char *file, const oprun_tensor *tensor) {
    ASSERT_CONTAINS(oprun_shape(tensor).text, "[2,3,4]");
    int bits = 8 * (file[1] - '0') - (file[0] == 'i');
    int64_t highest = bits >= 63 ? INT64_MAX : ((int64_t)1 << bits) - 1;
    for (int64_t index = 0; index < 24; index++) {
        int64_t value = file[0] == 'u' ? index : index - 12;
        if (file[0] != 'f' && index >= 22) {
            value = index == 23 ? highest : file[0] == 'u' ? 0 : -highest - 1;
        }
        ck_assert_int_eq(oprun_load_integer(tensor, index), value);
    }
}

static oprun_status open_idx(reading *data, const char *path, oprun_error *error) {
    *data = (reading){.fields = {FIELD("x", OPRUN_F64, 3, 1, -1, -1)}};
    return reading_open(data, "idx", text_of("{'files': ['%s']}", path), error);
}

START_TEST(npy_holds_what_numpy_saved) {
    oprun_error error;
    oprun_tensor tensor;
    ASSERT_OK(kit_npy_read(sample_path(samples[_i].file), &tensor, &error));
    ck_assert_int_eq(tensor.type, samples[_i].type);
    assert_sample(samples[_i].file, &tensor);
    free(tensor.data);
}
END_TEST

START_TEST(idx_holds_every_type) {
    oprun_error error;
    size_t bytes = 0;
    const char *content = read_file(sample_path(idx_samples[_i]), &bytes);
    reading data;
    /* The content decides whether it is gzip, not the name. */
    ASSERT_OK(open_idx(&data, scratch_file(_i % 2 ? "x.gz" : "x", content, bytes), &error));
    ASSERT_OK(reading_read(&data, (oprun_batch){.rows = 2}, &error));
    assert_sample(idx_samples[_i], &data.batch[0]);
    reading_close(&data);
}
END_TEST

static const char *const rewritten[][2] = {
    {"f2.npy", "f16[2,3,4]"},  {"f4.npy", "f32[2,3,4]"},
    {"i4.npy", "i32[2,3,4]"},  {"i8.npy", "i64[2,3,4]"},
    {"bool.npy", "bool[3]"},   {"scalar.npy", "f64[]"},
    {"empty.npy", "f32[0,3]"}, {"rank8.npy", "u8[1,0,10,100,1000,10,100,1000]"},
};

START_TEST(writing_gives_the_bytes_of_numpy) {
    oprun_error error;
    oprun_tensor tensor;
    size_t bytes = 0;
    const char *expected = read_file(sample_path(rewritten[_i][0]), &bytes);
    ASSERT_OK(kit_npy_read(sample_path(rewritten[_i][0]), &tensor, &error));
    ck_assert_str_eq(text_of("%s", oprun_shape(&tensor).text), rewritten[_i][1]);
    char header[512];
    size_t length = kit_npy_header(&tensor, header, sizeof header);
    ck_assert_uint_eq(length + oprun_bytes(&tensor), bytes);
    ck_assert_int_eq(memcmp(header, expected, length), 0);
    ck_assert_int_eq(memcmp(tensor.data, expected + length, bytes - length), 0);
    ck_assert_uint_eq(kit_npy_header(&tensor, header, length - 1), 0);
    tensor.type = OPRUN_BF16;
    ck_assert_uint_eq(kit_npy_header(&tensor, header, sizeof header), 0);
    free(tensor.data);
}
END_TEST

static const char *const refused[][2] = {
    {"u8_huge.npy", "element 1 is 9223372036854775808"},
    {"object.npy", "Python objects"},
    {"structured.npy", "structured array"},
    {"complex.npy", "'<c8' holds complex"},
    {"strings.npy", "strings"},
    {"rank9.npy", "more than 8 axes"},
    {"archive.npz", "zip archive"},
    {"u1.idx", "not a .npy file"},
    {"absent.npy", "No such file"},
    {".", "folder"},
};

START_TEST(npy_refusals_give_file_and_cause) {
    oprun_error error;
    oprun_tensor tensor;
    const char *path = sample_path(refused[_i][0]);
    ASSERT_FAILS(kit_npy_read(path, &tensor, &error), OPRUN_INVALID, refused[_i][1]);
    ASSERT_CONTAINS(error.message, path);
    ck_assert_ptr_null(tensor.data);
}
END_TEST

#define WITH_SHAPE(shape) "{'descr': '|u1', 'fortran_order': False, 'shape': " shape "}"

/* Each is followed by 6 bytes of data. NULL stands for success. */
static const char *const headers[][2] = {
    {WITH_SHAPE("(2L, 3L)"), NULL},
    {"{\"shape\":(2,3,),\"fortran_order\":False,\"descr\":\"u1\"}\n", NULL},
    {WITH_SHAPE("(7,)"), "promises 7 bytes of data, but 6 follow"},
    {WITH_SHAPE("(5,)"), "more follows the 5 bytes"},
    {WITH_SHAPE("(100000000000000,)"), "but 6 follow"},
    {WITH_SHAPE("(4294967296, 4294967296)"), "more than 2^48"},
    {WITH_SHAPE("(0, 4611686018427387904)"), "more than 2^48"},
    {WITH_SHAPE("(99999999999999999999,)"), "99999999999999999999"},
    {WITH_SHAPE("(-1, 6)"), "at \"-1"},
    {WITH_SHAPE("(2.0, 3)"), "expected ',' or ')'"},
    {WITH_SHAPE("(6,), 'unit': 'cm'"), "'unit'"},
    {"{'descr': '|u1', 'shape': (6,)}", "'fortran_order' is missing"},
    {"{'descr", "bad .npy header"},
};

START_TEST(npy_headers_are_parsed_not_trusted) {
    oprun_error error;
    oprun_tensor tensor;
    char content[256];
    int bytes = snprintf(content, sizeof content, "\x93NUMPY\x01%c%c%c%sabcdef", 0,
                         (int)strlen(headers[_i][0]), 0, headers[_i][0]);
    const char *path = scratch_file("x.npy", content, (size_t)bytes);
    if (headers[_i][1]) {
        ASSERT_FAILS(kit_npy_read(path, &tensor, &error), OPRUN_INVALID, headers[_i][1]);
    } else {
        ASSERT_OK(kit_npy_read(path, &tensor, &error));
        ck_assert_int_eq(tensor.dims[1], 3);
        ck_assert_int_eq(memcmp(tensor.data, "abcdef", 6), 0);
        free(tensor.data);
    }
}
END_TEST

START_TEST(a_pipe_is_read_and_its_claim_is_not_allocated) {
    oprun_error error;
    oprun_tensor claim = FIELD("x", OPRUN_U8, 1, _i ? (int64_t)1 << 47 : 3);
    char content[512] = "";
    size_t bytes = kit_npy_header(&claim, content, sizeof content) + 3;
    int ends[2];
    ck_assert_int_eq(pipe(ends), 0);
    ck_assert_int_eq(write(ends[1], content, bytes), bytes);
    close(ends[1]);
    oprun_tensor tensor;
    oprun_status status = kit_npy_read(text_of("/dev/fd/%d", ends[0]), &tensor, &error);
    close(ends[0]);
    free(tensor.data);
    if (_i) {
        ASSERT_FAILS(status, OPRUN_INVALID, "but 3 follow");
    } else {
        ASSERT_OK(status);
        ck_assert_int_eq(tensor.dims[0], 3);
    }
}
END_TEST

START_TEST(every_truncation_is_an_error) {
    oprun_error error;
    oprun_tensor tensor;
    size_t bytes = 0;
    const char *content = read_file(sample_path(_i ? "f4.npy.gz" : "f4_version2.npy"), &bytes);
    for (size_t kept = 2; kept < bytes; kept++) {
        const char *path = scratch_file("cut.npy", content, kept);
        ASSERT_FAILS(kit_npy_read(path, &tensor, &error), OPRUN_INVALID, "truncated");
    }
    ASSERT_FAILS(kit_npy_read(scratch_text("none", ""), &tensor, &error), OPRUN_INVALID, "empty");
}
END_TEST

/* Gzip's checksum covers the data, so there a flip must be refused or harmless. */
START_TEST(flipped_bits_never_crash_nor_pass_through_gzip) {
    oprun_error error;
    size_t bytes = 0;
    uint8_t *content =
        (uint8_t *)read_file(sample_path(_i ? "f4.npy.gz" : "f4_version2.npy"), &bytes);
    int refusals = 0;
    for (size_t bit = 0; bit < 8 * bytes; bit++) {
        oprun_tensor tensor;
        content[bit / 8] ^= 1u << bit % 8;
        oprun_status status = kit_npy_read(scratch_file("x", content, bytes), &tensor, &error);
        content[bit / 8] ^= 1u << bit % 8;
        refusals += status == OPRUN_INVALID;
        ck_assert(status == OPRUN_INVALID || status == OPRUN_OK);
        if (_i && status == OPRUN_OK) {
            assert_sample("f4", &tensor);
        }
        free(tensor.data);
    }
    ck_assert_int_gt(refusals, 900);
}
END_TEST

static const struct {
    const char *content;
    size_t bytes;
    const char *cause;
} bad_idx[] = {
    {"\x93NUMPY", 6, "use the npy reader"},
    {"<html>", 6, "starts with the bytes 3c 68"},
    {"\0\0\x0a\1", 4, "0x0a is not an IDX element type"},
    {"\0\0\x08\x09", 4, "9 axes"},
    {"\0\0\x08\1\0\0", 6, "ends in its header"},
    {"\0\0\x08\1\xff\xff\xff\xff\1", 9, "promises 4294967295 bytes of data, but 1 follow"},
    {"\0\0\x08\2\xff\xff\xff\xff\xff\xff\xff\xff", 12, "more than 2^48"},
};

START_TEST(idx_refusals_give_file_and_cause) {
    oprun_error error;
    reading data;
    const char *path = scratch_file("bad.idx", bad_idx[_i].content, bad_idx[_i].bytes);
    ASSERT_FAILS(open_idx(&data, path, &error), OPRUN_INVALID, bad_idx[_i].cause);
    ASSERT_CONTAINS(error.message, path);
}
END_TEST

#define ADD_EACH(test, cases) tcase_add_loop_test(tests, test, 0, sizeof(cases) / sizeof *(cases))

void add_format_tests(TCase *tests) {
    ADD_EACH(npy_holds_what_numpy_saved, samples);
    ADD_EACH(idx_holds_every_type, idx_samples);
    ADD_EACH(writing_gives_the_bytes_of_numpy, rewritten);
    ADD_EACH(npy_refusals_give_file_and_cause, refused);
    ADD_EACH(npy_headers_are_parsed_not_trusted, headers);
    ADD_EACH(idx_refusals_give_file_and_cause, bad_idx);
    tcase_add_loop_test(tests, a_pipe_is_read_and_its_claim_is_not_allocated, 0, 2);
    tcase_add_loop_test(tests, every_truncation_is_an_error, 0, 2);
    tcase_add_loop_test(tests, flipped_bits_never_crash_nor_pass_through_gzip, 0, 2);
}
