"""Tables for warp_cases.py, whose kernels are in another of Warp's modules."""

import gpuvec.warp
import warp as wp


@gpuvec.warp.table
class Things:
    number: int
    flag: bool
    half: wp.float16
    place: wp.vec3
    turn: wp.mat22d
    pose: wp.transform


@gpuvec.warp.table
class Numbers:
    number: int
