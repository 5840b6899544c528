/* SPDX-License-Identifier: MIT */
/* What the tests of embedding tables share. */
#ifndef TESTS_TABLES_H
#define TESTS_TABLES_H

#include "../../support/faults.h"
#include "gpuvec/embedding.h"

extern const gpuvec_embedding_settings usual_settings;

gpuvec_embedding *new_tables(size_t dim, gpuvec_optimizer optimizer, size_t max_size);
size_t rows_in(gpuvec_embedding *e);

/* A batch of one feature in the device's memory, with room for its vectors, which start as ones. */
struct sample {
    gpuvec *ids, *vectors;
    gpuvec_embedding_gradient gradient;
};
struct sample counting_sample(int64_t first, size_t count, size_t dim);
void destroy_sample(const struct sample *sample);
gpuvec_status insert_sample(gpuvec_embedding *e, const struct sample *sample, gpuvec_stream stream);
gpuvec_status step_on_sample(gpuvec_embedding *e, const struct sample *sample,
                             gpuvec_stream stream);

/* The caller frees them. They are of table 0. */
gpuvec_embedding_key *counting_keys(int64_t first, size_t count);

/* The fake driver's kernels compute nothing, so these two are for the CPU and a real GPU. */
void add_table_cases(void);
void add_table_model(void);

void add_table_threads(void);

/* Runs every call under the fault. */
void sweep_tables(const struct fault *fault);
void add_table_host_faults(void);

#endif
