"""A grid's sizings, portfolios, shorts and bands."""

from dataclasses import replace
from itertools import product
from typing import NamedTuple

from sp_strategy.allocation.config import AllocationConfig
from sp_strategy.allocation.registry import PORTFOLIOS, SIZINGS
from sp_strategy.core.errors import InputError
from sp_strategy.market.market import Market
from sp_strategy.studies.study import get_account_allocation
from sp_strategy.sweeps.axes import Axes, Settings, check_cell_count, count_points
from sp_strategy.sweeps.parameters import get_parameter_name, list_parameters, replace_parameters

ALLOCATION_KEYS = ("sizing", "portfolio", "short", "band")
_OWNERS = ("sizing", "portfolio")


class AllocationVariant(NamedTuple):
    """One combination of the keys that turn a forecast into targets.

    Attributes:
        config: The allocation.
        settings: For the table: the values that are swept or are not the default, except the band.
    """

    config: AllocationConfig
    settings: Settings


def pop_allocations(axes: Axes, fixed: AllocationConfig, market: Market) -> list[AllocationVariant]:
    """Remove the allocation's keys from a grid, and return their combinations, the band changing fastest.

    Args:
        axes: The grid. A key such as `sizing.volatility` applies to the sizings that have that parameter.
        fixed: The values of the keys that are not in the grid.
        market: The market. Several assets with no portfolio get `equal`.
    """
    choices = {key: axes.pop(key, [getattr(fixed, key)]) for key in ALLOCATION_KEYS}
    parameter_axes = {key: axes.pop(key) for key in list(axes) if key.rpartition(".")[0] in _OWNERS}
    check_cell_count(count_points(choices | parameter_axes))
    bands = choices.pop("band")
    default_labels = _get_labels(AllocationConfig())
    variants = []
    for sizing, portfolio, short in product(*choices.values()):
        if portfolio is not None:
            portfolio = PORTFOLIOS.make(portfolio)
        config = AllocationConfig(sizing=SIZINGS.make(sizing), portfolio=portfolio, short=short)
        config = get_account_allocation(config, market)
        labels = {
            key: label
            for key, label in _get_labels(config).items()
            if len(choices[key]) > 1 or label != default_labels[key]
        }
        applicable_axes = {
            key: values for key, values in parameter_axes.items() if _has_parameter(config, key)
        }
        for values in product(*applicable_axes.values()):
            settings = dict(zip(applicable_axes, values, strict=True))
            variants.append(AllocationVariant(_apply_settings(config, settings), labels | settings))
    for key in parameter_axes:
        if not any(key in variant.settings for variant in variants):
            owner, _, name = key.partition(".")
            raise InputError(
                f"no {owner} here has the parameter {name}; drop the grid key {key}, or change the {owner}"
            )
    return [
        AllocationVariant(replace(config, band=band), settings)
        for config, settings in variants
        for band in bands
    ]


def _get_labels(config: AllocationConfig) -> Settings:
    return {
        "sizing": config.sizing.label,
        "portfolio": config.portfolio and config.portfolio.label,
        "short": config.short,
    }


def _has_parameter(config: AllocationConfig, key: str) -> bool:
    owner = getattr(config, key.partition(".")[0])
    return owner is not None and get_parameter_name(key) in list_parameters(type(owner))


def _apply_settings(config: AllocationConfig, settings: Settings) -> AllocationConfig:
    changes = {}
    for owner in _OWNERS:
        owner_settings = {key: value for key, value in settings.items() if key.startswith(f"{owner}.")}
        changes[owner] = replace_parameters(getattr(config, owner), owner_settings)
    return replace(config, **changes)
