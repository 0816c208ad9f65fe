"""Start a guided model's attention heads on their routes."""

from typing import Any, NamedTuple

import numpy as np

from ...model.guided import GuidedStack
from . import routes
from .routes import Grid


class Side(NamedTuple):
    """The encoder or the decoder, and the matrix that its tokens spell."""

    stack: GuidedStack
    grid: Grid

    def has_room(self, code_width: int) -> bool:
        """Whether a head can hold a code, and the positions leave half of the width to the numbers."""
        features, width = self.stack.positions.matrix.shape
        attention: Any = self.stack.layers[0].self_attention
        return 2 * features <= width and width // attention.heads >= code_width


def aim_heads(reader: Side, writer: Side, products: int, firm: bool) -> None:
    """`products` layers of the encoder look for factors. A model with no room for routes stays random."""
    if not all(side.has_room(reader.grid.keys.shape[1]) for side in (reader, writer)):
        return
    reader.stack.reserve_position_channels()
    writer.stack.reserve_position_channels()

    attentions: list[Any] = [layer.self_attention for layer in reader.stack.layers]
    if reader.grid.width > 1:
        _aim(attentions.pop(0), reader, reader, routes.own_number(reader.grid))
    for attention in attentions[:products]:
        _aim(attention, reader, reader, routes.factors(reader.grid), routes.FIRMNESS if firm else 1)
    if firm:
        reader.stack.amplify_fetching(attentions[:products])

    for layer in writer.stack.layers:
        cross: Any = layer.cross_attention
        _aim(cross, writer, reader, routes.same_entry(writer.grid, reader.grid, cross.heads * 3 // 4))
        _aim(layer.self_attention, writer, writer, routes.own_number(writer.grid)[1:])


def _aim(attention: Any, seeker: Side, holder: Side, queries: list[np.ndarray], firmness: float = 1) -> None:
    """Start the first heads with these queries, and with the keys of the holder's grid."""
    gain = firmness**0.5
    for head, codes in enumerate(queries[: attention.heads]):
        seeker.stack.aim(attention, "q", head, seeker.grid.positions, gain * codes)
        holder.stack.aim(attention, "k", head, holder.grid.positions, gain * holder.grid.keys)
