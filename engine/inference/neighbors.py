"""The instruction that evaluates a nearest-neighbors estimator, by brute force.

Points are stored in tiles, one point per SIMD lane. Float32 distances, with a margin for rounding, eliminate
nearly all points. The rest are measured in float64, so the result equals that of an exact search.
"""

import math
from typing import Any

import numpy as np

from engine.arrays import MAX_FLOAT32, Array, Floats
from engine.inference.program import NEIGHBORS, ProgramBuilder
from engine.kernels import simd
from engine.kernels.intrinsics import trailing_zeros
from engine.kernels.jit import inline_kernel, internal_kernel
from engine.kernels.primitives import slice_from
from engine.model.baselines import Neighbors, get_bounds

TILE = 64
# The number of rows that are compared with a tile while it is in the L1 cache.
ROWS_PER_BATCH = 32


def emit_neighbors(builder: ProgramBuilder, model: Neighbors, slots: Array) -> int:
    """Emit it with numeric coordinates first. Scratch slots hold the query, nearest distances and indices."""
    order = np.argsort(model.is_category, kind="stable")
    n_points, n_coordinates = model.points.shape
    n_nearest = min(model.n_neighbors, n_points)
    tiles = np.pad(model.points[:, order], ((0, -n_points % TILE), (0, 0)), mode="edge")
    settings = [n_points, n_nearest, np.count_nonzero(~model.is_category), model.by_distance, model.n_classes]
    return builder.emit(
        NEIGHBORS,
        max(model.n_classes, 1),
        count=n_coordinates,
        scratch=n_coordinates + 2 * n_nearest,
        ints=[settings, slots[model.features[order]]],
        floats=[
            model.centres[order],
            model.scales[order],
            get_bounds(model)[:, order],
            model.targets,
            model.weights,
        ],
        points=[tiles.reshape(len(tiles) // TILE, TILE, n_coordinates).transpose(0, 2, 1)],
    )


@inline_kernel
def _init_query(op: Any, ints: Array, floats: Floats, row: Floats) -> None:
    n_nearest, n_numbers, point = ints[1], ints[2], slice_from(row, op.scratch)
    for j in range(op.count):
        x = row[ints[5 + j]]
        if j >= n_numbers:
            x = -1.0 if math.isnan(x) else x
        else:
            lower, upper = floats[2 * op.count + j], floats[3 * op.count + j]
            x = lower if x < lower else upper if x > upper else x
            x = (x - floats[j]) / floats[op.count + j] if math.isfinite(x) else 0.0
        point[j] = np.float32(min(max(x, -MAX_FLOAT32), MAX_FLOAT32))
    for k in range(n_nearest):
        point[op.count + k], point[op.count + n_nearest + k] = math.inf, 0


@inline_kernel
def _estimate_squares(tile: Array, point: Floats, n_numbers: int, n_coordinates: int) -> Any:
    squares, one = simd.splat(np.float32(0), TILE), simd.splat(np.float32(1), TILE)
    for j in range(n_numbers):
        delta = simd.subtract(
            simd.load(tile, j * TILE, TILE), simd.splat(np.float32(point[np.uint64(j)]), TILE)
        )
        squares = simd.add(squares, simd.multiply(delta, delta))
    for j in range(n_numbers, n_coordinates):
        is_match = simd.is_equal(
            simd.load(tile, j * TILE, TILE), simd.splat(np.float32(point[np.uint64(j)]), TILE)
        )
        squares = simd.select(is_match, squares, simd.add(squares, one))
    return squares


@inline_kernel
def _insert_candidate(op: Any, ints: Array, tile: Array, lane: int, index: int, point: Floats) -> None:
    n_nearest, n_numbers, square = ints[1], ints[2], 0.0
    for j in range(op.count):
        delta = tile[j * TILE + lane] - point[j]
        square += delta * delta if j < n_numbers else 1.0 * (delta != 0)
    distances, indices = slice_from(point, op.count), slice_from(point, op.count + n_nearest)
    distance, k = math.sqrt(square), n_nearest - 1
    if distance < distances[k]:
        while k and distance < distances[k - 1]:
            distances[k], indices[k] = distances[k - 1], indices[k - 1]
            k -= 1
        distances[k], indices[k] = distance, index


@inline_kernel
def _average_targets(op: Any, ints: Array, floats: Floats, row: Floats) -> None:
    n_points, n_nearest, by_distance, n_classes = ints[0], ints[1], ints[3], ints[4]
    distances = slice_from(row, op.scratch + op.count)
    targets = slice_from(floats, 4 * op.count)
    value = slice_from(row, op.target)
    total = 0.0
    for k in range(op.width):
        value[k] = 0
    for k in range(n_nearest):
        index = int(distances[n_nearest + k])
        weight = targets[n_points + index]
        if by_distance:
            weight = weight * (distances[k] == 0) if distances[0] == 0 else weight / distances[k]
        if n_classes:
            value[int(targets[index])] += weight
        else:
            value[0] += weight * targets[index]
        total += weight
    for k in range(op.width):
        value[k] /= total


@internal_kernel
def predict_neighbors(op: Any, ints: Array, floats: Floats, points: Array, buffer: Floats) -> None:
    n_points, n_nearest, n_numbers = ints[0], ints[1], ints[2]
    margin = 1 + (op.count + 4) * 2.0**-22
    for first in range(0, len(buffer), ROWS_PER_BATCH):
        stop = min(first + ROWS_PER_BATCH, len(buffer))
        for i in range(first, stop):
            _init_query(op, ints, floats, buffer[i])
        for start in range(0, n_points, TILE):
            tile = slice_from(points, start * op.count)
            for i in range(first, stop):
                point = slice_from(buffer[i], op.scratch)
                squares = _estimate_squares(tile, point, n_numbers, op.count)
                bound = np.float32(point[op.count + n_nearest - 1] ** 2 * margin + 1e-30)
                candidates = ~simd.to_bitmask(simd.is_greater(squares, simd.splat(bound, TILE)))
                while candidates:
                    lane: Any = np.int64(trailing_zeros(candidates))
                    candidates &= candidates - np.uint64(1)
                    if start + lane < n_points:
                        _insert_candidate(op, ints, tile, lane, start + lane, point)
        for i in range(first, stop):
            _average_targets(op, ints, floats, buffer[i])
