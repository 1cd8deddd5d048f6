#include "tests/support/support.h"

#include "kit/random.h"

/* The philox4x32-10 rows of Random123's kat_vectors. */
START_TEST(philox_gives_the_published_answers) {
    static const struct {
        uint32_t counter[4];
        uint32_t key[2];
        uint32_t answer[4];
    } cases[] = {
        {{0, 0, 0, 0}, {0, 0}, {0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}},
        {{0xffffffff, 0xffffffff, 0xffffffff, 0xffffffff},
         {0xffffffff, 0xffffffff},
         {0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}},
        {{0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344},
         {0xa4093822, 0x299f31d0},
         {0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}},
    };
    const uint32_t *counter = cases[_i].counter;
    kit_stream stream = {(uint64_t)cases[_i].key[1] << 32 | cases[_i].key[0],
                         (uint64_t)counter[3] << 32 | counter[2]};
    kit_random block = kit_random_block(stream, (uint64_t)counter[1] << 32 | counter[0]);
    ck_assert_mem_eq(block.words, cases[_i].answer, sizeof block.words);
}
END_TEST

START_TEST(seed_purpose_step_and_block_all_count) {
    uint32_t words[16];
    for (int bits = 0; bits < 16; bits++) {
        kit_stream stream = kit_stream_for(bits & 1, bits >> 1 & 1, bits >> 2 & 1);
        words[bits] = kit_random_block(stream, bits >> 3).words[0];
        for (int earlier = 0; earlier < bits; earlier++) {
            ck_assert_uint_ne(words[bits], words[earlier]);
        }
    }
}
END_TEST

START_TEST(extreme_words_stay_in_range) {
    ck_assert(kit_unit(0) == 0);
    ck_assert(kit_unit(UINT32_MAX) == 1 - 0x1p-24f);
    ck_assert_double_eq_tol(kit_normal(0, 0), 6.660436889, 1e-8); /* sqrt(64 ln 2) */
    ck_assert(kit_normal(UINT32_MAX, 0) == 0);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("random numbers");
    TCase *tests = tcase_create("random");
    tcase_add_loop_test(tests, philox_gives_the_published_answers, 0, 3);
    tcase_add_test(tests, seed_purpose_step_and_block_all_count);
    tcase_add_test(tests, extreme_words_stay_in_range);
    suite_add_tcase(suite, tests);
    return suite;
}
