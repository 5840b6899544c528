"""Tables for the cases, whose kernels are in another of Warp's modules."""

import gpuvec.warp
import warp as wp

Brains = wp.types.vector(3, wp.bfloat16)


@gpuvec.warp.table
class Things:
    number: int
    flag: bool
    half: wp.float16
    place: wp.vec3
    turn: wp.mat22d
    pose: wp.transform
    brain: wp.bfloat16
    brains: Brains
    byte: wp.uint8


@gpuvec.warp.table
class Numbers:
    number: int
