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
    symbols = [start]
    done = torch.zeros_like(start, dtype=torch.bool)
    for _ in range(steps):
        candidates, _scores = stepper.step(symbols[-1], 1)
        symbols.append(candidates[:, 0])
        if end is not None:
            symbols[-1] = symbols[-1].masked_fill(done, end)
            done = symbols[-1] == end
            if done.all():
                break
    return torch.stack(symbols[1:], 1)


def _order_in_place(parents: Tensor) -> Tensor:
    """An order (B, beams) for new hypotheses in which the first child of each parent takes that parent's row.

    Only its siblings then need a copy of the decoder's state, and late in a long sequence there are few.
    """
    beams = parents.shape[1]
    children = torch.arange(beams, device=parents.device).expand_as(parents)
    first_child = torch.full_like(parents, beams).scatter_reduce_(1, parents, children, "amin")
    childless = first_child == beams
    siblings = children[first_child.gather(1, parents) != children]
    return first_child.masked_scatter(childless, siblings)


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
        return greedy(stepper, start, steps, end)[:, None], start.new_ones(count, 1, dtype=torch.bool)
    rows = torch.arange(count, device=start.device)[:, None]
    alive = start.new_full((count, beams, steps), end or 0)
    finished = alive.clone()
    finished_scores = torch.full((count, beams), -math.inf, device=start.device)
    totals = finished_scores.clone()
    totals[:, 0] = 0  # there is one hypothesis to start with
    done = torch.zeros_like(rows, dtype=torch.bool)
    previous = start.repeat_interleave(beams)
    for step in range(steps):
        symbols, scores = stepper.step(previous, beams if end is None else beams + 1)
        width = symbols.shape[1]
        symbols = symbols.reshape(count, -1)
        scores = (totals.view(-1, 1) + scores).reshape(count, -1)

        if end is not None:  # those of the best candidates that close compete with the finished hypotheses
            top, chosen = scores.topk(beams)
            closes = (symbols[rows, chosen] == end) & ~done
            closing_scores = top.where(closes, -math.inf) / (step + 1) ** length_penalty
            finished_scores, kept = torch.cat([finished_scores, closing_scores], 1).topk(beams)
            finished = torch.cat([finished, alive[rows, chosen // width]], 1)[rows, kept]
            scores = scores.masked_fill(symbols == end, -math.inf)

        last = step == steps - 1
        chosen = scores.topk(beams).indices
        if not last:
            chosen = chosen.gather(1, _order_in_place(chosen // width))
        parents = chosen // width
        totals = scores.gather(1, chosen)
        alive[:, :, :step] = alive[rows, parents, :step]
        alive[:, :, step] = symbols.gather(1, chosen)
        previous = alive[:, :, step].flatten()

        if end is not None:
            reachable = totals.amax(1, keepdim=True) / max(steps**length_penalty, (step + 1) ** length_penalty)
            done = finished_scores[:, -1:] > (-math.inf if early_stopping else reachable)
        if last or done.all():
            break
        stepper.reorder((rows * beams + parents).flatten())
    if end is None:
        return alive, totals > -math.inf
    return finished, finished_scores > -math.inf
