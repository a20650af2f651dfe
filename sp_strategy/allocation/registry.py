"""Portfolios and sizings by name."""

from sp_strategy.allocation.optimal import Optimal
from sp_strategy.allocation.portfolios import Best, Equal, Portfolio, Top
from sp_strategy.allocation.sizings import AllIn, Scaled, Sizing
from sp_strategy.core.named import Registry

PortfolioLike = str | Portfolio | type[Portfolio]
SizingLike = str | Sizing | type[Sizing]
PORTFOLIOS = Registry("portfolio", Portfolio, {kind().name: kind for kind in (Equal, Best, Top, Optimal)})
SIZINGS = Registry("sizing", Sizing, {kind().name: kind for kind in (AllIn, Scaled)})
