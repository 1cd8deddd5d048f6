/* Measures of how well scores put things in order. A tie never helps, and a NaN score is wrong. */
#ifndef RANKING_H
#define RANKING_H

#include "metric.h"

extern const oprun_op pair_accuracy_op, ndcg_op, mrr_op;
extern const oprun_kernel pair_accuracy_reference, ndcg_reference, mrr_reference;

#endif
