/* SPDX-License-Identifier: MIT */
/* A GPU's part of embedding tables. */
#ifndef GV_GPU_EMBEDDING_H
#define GV_GPU_EMBEDDING_H

#include "cuda/gpu.h"
#include "embedding/embedding.h"

#define GV_WARP 32

static inline struct gv_teams gv_gpu_teams(const gpuvec_embedding *e)
{
    uint32_t quads = e->columns.pitch / GV_QUAD, lanes = 1;

    if (quads > GV_WARP)
        return (struct gv_teams){(uint32_t)gv_round_up(quads, GV_WARP), 1};
    while (lanes < quads)
        lanes *= 2;
    return (struct gv_teams){lanes, GV_TEAM_THREADS / lanes};
}

/* A thread for each of `count` items, which may be none. */
static inline struct gv_grid gv_gpu_item_grid(size_t count)
{
    return (struct gv_grid){gv_max(gv_divide_up(count, GV_THREADS), 1), GV_THREADS, 0};
}

/* A team for each. */
static inline struct gv_grid gv_gpu_team_grid(struct gv_teams teams, size_t count)
{
    return (struct gv_grid){gv_max(gv_divide_up(count, teams.in_block), 1),
                            teams.lanes * teams.in_block, 0};
}

/* Whether a caller's vectors, `stride` elements apart, can be moved four numbers at a time. */
static inline bool gv_gpu_has_whole_quads(const gpuvec_embedding *e, const void *vectors,
                                          size_t stride, gpuvec_type type)
{
    return (e->columns.dim | stride) % GV_QUAD == 0 &&
           (uintptr_t)vectors % (GV_QUAD * gv_type_size(type)) == 0;
}

/* Launches that follow each other in one scope. After a failure, the rest are left out. */
struct gv_launches {
    gpuvec_embedding *e;
    gpuvec_stream stream;
    struct gv_scope scope;
    CUresult result;
};

/* Backs the layout, and zeroes its first bytes. After a success, gv_gpu_end_launches() follows. */
static inline gpuvec_status
gv_gpu_begin_launches(struct gv_launches *l, const struct gv_layout *layout, size_t zeroed_bytes)
{
    gpuvec_status status = gv_embedding_back(l->e, layout, l->stream);

    if (!status)
        status = gv_gpu_enter(gv_gpu(l->e->device), &l->scope);
    if (!status && zeroed_bytes)
        l->result = gv_cu.MemsetD8Async(gv_address(layout->start), 0, zeroed_bytes, l->stream);
    return status;
}

static inline void gv_gpu_then(struct gv_launches *l, enum gv_kernel kernel, struct gv_grid grid,
                               const void *arguments)
{
    if (!l->result)
        l->result =
            gv_gpu_launch_in_scope(gv_gpu(l->e->device), kernel, grid, arguments, l->stream);
}

static inline gpuvec_status gv_gpu_end_launches(struct gv_launches *l)
{
    return gv_gpu_leave(gv_gpu(l->e->device), &l->scope, l->result, "launch a kernel");
}

/* lookup.c */
gpuvec_status gv_gpu_look_up(gpuvec_embedding *e, const struct gv_lookup *lookup,
                             gpuvec_stream stream);
/* Checks a batch's offsets, if it has any, and weighs its bags, if there is a place for that. */
void gv_gpu_check_bags(struct gv_launches *l, const struct gv_bags *bags, uint32_t *unsound,
                       float *weights);

/* route.c */
gpuvec_status gv_gpu_route(gpuvec_embedding *e, const struct gv_routing *routing,
                           gpuvec_stream stream);

/* step.c */
gpuvec_status gv_gpu_step(gpuvec_embedding *e, const struct gv_step *step, gpuvec_stream stream);

#endif
