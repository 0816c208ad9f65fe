"""Greedy and beam decoding, batched, over any model that can be stepped."""

import math
from typing import Protocol

import torch
from torch import Tensor


class Stepper(Protocol):
    """A decoder's state for B * beams hypotheses."""

    def step(self, previous: Tensor, width: int) -> tuple[Tensor, Tensor]:
        """Take each hypothesis's last symbol (N,) and give its best `width` next ones and their scores, (N, width).

        For a width of 1 the scores are not used.
        """

    def reorder(self, rows: Tensor) -> None:
        """Make hypothesis i a copy of hypothesis rows[i]."""


def greedy(stepper: Stepper, start: Tensor, steps: int, end: int | None = None) -> Tensor:
    """(B,) opening symbols -> (B, at most `steps`) symbols. A row repeats `end` once it has written it."""
    symbols, done = [start], torch.zeros_like(start, dtype=torch.bool)
    for _ in range(steps):
        chosen = stepper.step(symbols[-1], 1)[0][:, 0]
        symbols.append(chosen if end is None else chosen.masked_fill(done, end))
        if end is not None and (done := symbols[-1] == end).all():
            break
    return torch.stack(symbols[1:], 1)


def _seats(parents: Tensor) -> Tensor:
    """An order (B, beams) for new hypotheses in which a child of each parent has that parent's place.

    Only its siblings then need a copy of the decoder's state, and late in a long sequence there are few.
    """
    beams = parents.shape[1]
    children = torch.arange(beams, device=parents.device).expand_as(parents)
    heirs = torch.full_like(parents, beams).scatter_reduce_(1, parents, children, "amin")
    vacant, siblings = heirs == beams, heirs.gather(1, parents) != children
    return heirs.masked_scatter(vacant, children[siblings])


def beam_search(
    stepper: Stepper,
    start: Tensor,
    steps: int,
    beams: int,
    end: int | None = None,
    length_penalty: float = 0.0,
    early_stopping: bool = True,
) -> tuple[Tensor, Tensor]:
    """(B,) opening symbols -> hypotheses (B, beams, length), best first, and whether each exists (B, beams).

    Without `end`, every hypothesis has `steps` symbols. With it, a hypothesis finishes at that symbol and scores
    its total over length**`length_penalty`.
    """
    count = len(start)
    if beams == 1:
        return greedy(stepper, start, steps, end)[:, None], torch.ones_like(start, dtype=torch.bool)[:, None]
    rows = torch.arange(count, device=start.device)[:, None]
    alive = start.new_full((count, beams, steps), end or 0)
    finished, best = alive.clone(), torch.full((count, beams), -math.inf, device=start.device)
    totals = best.index_fill(1, rows[0], 0.0)
    previous, done = start.repeat_interleave(beams), torch.zeros_like(rows, dtype=torch.bool)
    for step in range(steps):
        symbols, scores = stepper.step(previous, beams + (end is not None))
        width, symbols = symbols.shape[1], symbols.reshape(count, -1)
        scores = (totals.view(-1, 1) + scores).reshape(count, -1)
        if end is not None:
            top, index = scores.topk(beams)
            closing = top.where((symbols[rows, index] == end) & ~done, -math.inf) / (step + 1) ** length_penalty
            best, kept = torch.cat([best, closing], 1).topk(beams)
            finished = torch.cat([finished, alive[rows, index // width]], 1)[rows, kept]
            scores = scores.masked_fill(symbols == end, -math.inf)
        index = scores.topk(beams).indices
        if step < steps - 1:
            index = index.gather(1, _seats(index // width))
        totals, parents, previous = scores.gather(1, index), index // width, symbols.gather(1, index).flatten()
        alive[:, :, :step] = alive[rows, parents, :step]
        alive[:, :, step] = previous.view(count, beams)
        if end is not None:
            hope = totals.amax(1, keepdim=True) / max(steps**length_penalty, (step + 1) ** length_penalty)
            done = best[:, -1:] > (-math.inf if early_stopping else hope)
            if done.all():
                break
        if step < steps - 1:
            stepper.reorder((rows * beams + parents).flatten())
    return (alive, totals > -math.inf) if end is None else (finished, best > -math.inf)
