/* SPDX-License-Identifier: MIT */
/*
 * Embedding tables with no capacity. Start with gpuvec-embedding(7).
 */
#ifndef GPUVEC_EMBEDDING_H
#define GPUVEC_EMBEDDING_H

#include "../gpuvec.h"

#ifdef __cplusplus
extern "C" {
#endif

#define GPUVEC_EMBEDDING_MAX_DIM 1024

typedef struct gpuvec_embedding gpuvec_embedding;

/* Names a row. No value of either member is reserved. */
typedef struct gpuvec_embedding_key {
    int64_t table;
    int64_t id;
} gpuvec_embedding_key;

typedef enum gpuvec_pooling {
    GPUVEC_POOLING_NONE = 0, /* a vector for each id */
    GPUVEC_POOLING_SUM = 1,  /* a vector for each bag */
    GPUVEC_POOLING_MEAN = 2
} gpuvec_pooling;

/* Beside each is the state that it keeps for a row, in floats. */
typedef enum gpuvec_optimizer {
    GPUVEC_OPTIMIZER_SGD = 0,             /* none */
    GPUVEC_OPTIMIZER_ADAGRAD = 1,         /* dim: the sums of squares */
    GPUVEC_OPTIMIZER_ROWWISE_ADAGRAD = 2, /* 1: the sum of the mean squares */
    GPUVEC_OPTIMIZER_ADAM = 3             /* 2 * dim: the first moments, and then the second */
} gpuvec_optimizer;

typedef enum gpuvec_embedding_column {
    GPUVEC_EMBEDDING_VECTORS = 0, /* dim floats */
    GPUVEC_EMBEDDING_STATE = 1,   /* the optimizer's floats */
    GPUVEC_EMBEDDING_CHANGED = 2  /* a uint64_t: the step in which the vector last changed */
} gpuvec_embedding_column;

/* A bag of ids for each sample and feature. The pointers are to the device's memory. */
typedef struct gpuvec_embedding_batch {
    size_t samples;
    size_t features;
    const int64_t *tables; /* of each feature; NULL: feature f has table f */
    const int64_t *ids;
    size_t id_count;
    /*
     * NULL: the bags have one length, and lie sample by sample. Otherwise they lie feature by
     * feature, and these features * samples + 1 positions give their starts and the last one's end.
     */
    const int64_t *offsets;
    gpuvec_pooling pooling;
    int has_padding; /* then the next id gives zeros, gets no row, and is left out of a mean */
    int64_t padding_id;
} gpuvec_embedding_batch;

typedef struct gpuvec_embedding_gradient {
    gpuvec_embedding_batch batch;
    const void *values; /* in the shape of that batch's vectors */
    size_t stride;      /* in elements, along the first axis of that shape; 0: no gaps */
} gpuvec_embedding_gradient;

/* The settings of one step. An optimizer ignores those that are not its own. */
typedef struct gpuvec_embedding_settings {
    double rate;
    const float *rate_on_device; /* replaces `rate`, so that a graph can follow a schedule */
    double max_norm;             /* of all the step's gradients together; 0: no clipping */
    double epsilon;              /* all but SGD */
    double rate_decay;           /* both Adagrads */
    double initial_sum;          /* both Adagrads */
    double beta1;                /* Adam */
    double beta2;                /* Adam */
} gpuvec_embedding_settings;

/* All that a checkpoint needs beside the rows. */
typedef struct gpuvec_embedding_progress {
    uint64_t seed;            /* with the key, it decides a new row's values */
    double scale;             /* they are uniform from -scale to scale */
    uint64_t steps;           /* in all */
    uint64_t optimizer_steps; /* since the optimizer was set */
} gpuvec_embedding_progress;

gpuvec_status gpuvec_embedding_create(gpuvec_embedding **out_, gpuvec_device *device_, size_t dim_,
                                      const gpuvec_options *options_); /* NULL: the defaults */
gpuvec_status gpuvec_embedding_destroy(gpuvec_embedding *e_, gpuvec_stream stream_);
size_t gpuvec_embedding_bytes_held(const gpuvec_embedding *e_);

/*
 * These three do not wait, and may be captured. The type of the vectors and of their gradients is
 * GPUVEC_F32, GPUVEC_F16 or GPUVEC_BF16. What their kernels refuse is the error of a later call.
 */

/* A new id gets a row. */
gpuvec_status gpuvec_embedding_insert(gpuvec_embedding *e_, const gpuvec_embedding_batch *batch_,
                                      gpuvec_type type_, void *vectors_, gpuvec_stream stream_);
/* A new id gets zeros. */
gpuvec_status gpuvec_embedding_find(gpuvec_embedding *e_, const gpuvec_embedding_batch *batch_,
                                    gpuvec_type type_, void *vectors_, gpuvec_stream stream_);
/* Sums the gradients of each id that has a row, and updates that row once. */
gpuvec_status gpuvec_embedding_step(gpuvec_embedding *e_,
                                    const gpuvec_embedding_gradient *gradients_, size_t count_,
                                    gpuvec_type type_, const gpuvec_embedding_settings *settings_,
                                    gpuvec_stream stream_);

/* The rest wait for the stream. Their keys and values may be in the host's memory or the device's.
 */

/* Gives the number of rows and the progress. Either pointer may be NULL. */
gpuvec_status gpuvec_embedding_sync(gpuvec_embedding *e_, size_t *size_,
                                    gpuvec_embedding_progress *progress_, gpuvec_stream stream_);
gpuvec_status gpuvec_embedding_set_progress(gpuvec_embedding *e_,
                                            const gpuvec_embedding_progress *progress_,
                                            gpuvec_stream stream_);
/* Its state starts as zeros. A new embedding has SGD. */
gpuvec_status gpuvec_embedding_set_optimizer(gpuvec_embedding *e_, gpuvec_optimizer optimizer_,
                                             gpuvec_stream stream_);

/* Counts the rows of a table (NULL: of all) that changed after a step, and gives `room` of them. */
gpuvec_status gpuvec_embedding_list(gpuvec_embedding *e_, const int64_t *table_, uint64_t since_,
                                    gpuvec_embedding_key *keys_, size_t room_, size_t *count_,
                                    gpuvec_stream stream_);
/* A key that has no row reads as zeros. */
gpuvec_status gpuvec_embedding_read(gpuvec_embedding *e_, gpuvec_embedding_column column_,
                                    const gpuvec_embedding_key *keys_, size_t count_, void *values_,
                                    gpuvec_stream stream_);
/* A key that has no row gets one. Of equal keys, the last one counts. */
gpuvec_status gpuvec_embedding_write(gpuvec_embedding *e_, gpuvec_embedding_column column_,
                                     const gpuvec_embedding_key *keys_, size_t count_,
                                     const void *values_, gpuvec_stream stream_);

gpuvec_status gpuvec_embedding_remove(gpuvec_embedding *e_, const gpuvec_embedding_key *keys_,
                                      size_t count_, gpuvec_stream stream_);
/* Removes the rows that the last `idle` steps did not change, and all but the `keep` most recent.
 */
gpuvec_status gpuvec_embedding_evict(gpuvec_embedding *e_, uint64_t idle_, size_t keep_,
                                     gpuvec_stream stream_);
gpuvec_status gpuvec_embedding_reserve(gpuvec_embedding *e_, size_t count_, gpuvec_stream stream_);
gpuvec_status gpuvec_embedding_shrink_to_fit(gpuvec_embedding *e_, gpuvec_stream stream_);

#ifdef __cplusplus
}
#endif

#endif
