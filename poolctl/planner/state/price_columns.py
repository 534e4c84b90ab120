"""The prices of all the offerings of a group that chooses."""

from dataclasses import dataclass

import numpy as np

from poolctl.config.schema import NodeGroup
from poolctl.model import keys
from poolctl.model.frozen import Labels
from poolctl.model.node import Node
from poolctl.model.offerings import OfferingKey
from poolctl.planner.state.listing import Listing
from poolctl.planner.state.offering_table import Floats
from poolctl.planner.state.pricing import PriceBook
from poolctl.snapshot.trial import Mask


@dataclass(frozen=True, eq=False)
class PriceColumns:
    per_hour: Floats  # or an estimate
    quoted: Mask
    # Unpriced, where others have prices. An estimate knows nothing of rare hardware, and would often undercut them.
    doubtful: Mask


def price_columns(listing: Listing, book: PriceBook, group: NodeGroup, system: str) -> PriceColumns:
    return listing.remembered(PriceColumns, (book.inputs, system), lambda: _look_up(listing, book, group, system))


def _look_up(listing: Listing, book: PriceBook, group: NodeGroup, system: str) -> PriceColumns:
    places = {each[1:]: {keys.OS: system, **listing.labels(each)} for each in listing.places}

    def node(key: OfferingKey) -> Node:
        listed = listing.types[key.machine_type]
        return Node("", listed.allocatable, Labels(places[key[1:]] | listed.labels))

    prices = [book.look_up(node(key), group) for key in listing.keys]
    quoted = np.array([each.quoted is not None for each in prices], np.bool_)
    spot = np.array([key.capacity_type == "spot" for key in listing.keys], np.bool_)
    trusted = quoted.copy()
    if not quoted[spot].any():
        # With no spot prices at all, a share of a quoted on-demand price is the best that there is.
        for index in np.flatnonzero(spot).tolist():
            trusted[index] = book.has_on_demand_price(node(listing.keys[index]))
    return PriceColumns(np.array([each.per_hour for each in prices]), quoted, ~trusted & trusted.any())
