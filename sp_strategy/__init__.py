"""Turn many signals into one backtrader strategy by voting.

The public names load on first use, so that the command line starts without importing pandas.
"""

from sp_strategy.core.version import __version__ as __version__
lazy from sp_strategy.allocation.optimal import Optimal
lazy from sp_strategy.allocation.portfolios import Best, Equal, Portfolio, Top
lazy from sp_strategy.allocation.sizings import AllIn, Scaled, Sizing
lazy from sp_strategy.checks.audit import Audit, audit
lazy from sp_strategy.checks.rule_checks import check_rule
lazy from sp_strategy.core.ballots import Ballots, Reports
lazy from sp_strategy.core.bars import Bars
lazy from sp_strategy.core.choices import ChoiceBallots
lazy from sp_strategy.core.errors import InputError
lazy from sp_strategy.core.rounds import Rounds
lazy from sp_strategy.evidence.diagnostics import Diagnostics
lazy from sp_strategy.evidence.journal import read_journal
lazy from sp_strategy.evidence.verdict import EdgeTest, Verdict
lazy from sp_strategy.experiment.model import SignalModel
lazy from sp_strategy.experiment.result import PaperResult
lazy from sp_strategy.experiment.run import paper
lazy from sp_strategy.experiment.simulated import SimulatedExperts
lazy from sp_strategy.experts.base import Experts
lazy from sp_strategy.experts.learning import LearningExperts
lazy from sp_strategy.experts.recorded import RecordedExperts
lazy from sp_strategy.experts.signals import SignalExperts
lazy from sp_strategy.experts.stock import StockExperts
lazy from sp_strategy.experts.technical import MarketExperts
lazy from sp_strategy.inputs.ballots import load_ballots
lazy from sp_strategy.inputs.download import download
lazy from sp_strategy.inputs.groups import load_groups
lazy from sp_strategy.inputs.holdings import load_holdings
lazy from sp_strategy.inputs.membership import load_membership
lazy from sp_strategy.inputs.prices import load_prices
lazy from sp_strategy.inputs.rates import load_rates
lazy from sp_strategy.inputs.sample import sample_prices
lazy from sp_strategy.inputs.signals import load_signals
lazy from sp_strategy.inputs.simulated_universe import SimulatedUniverse, simulate_universe
lazy from sp_strategy.inputs.targets import load_targets
lazy from sp_strategy.inputs.universe import Universe, load_universe
lazy from sp_strategy.market.schedules import Schedule
lazy from sp_strategy.pipeline.config import MarketOptions, RunOptions
lazy from sp_strategy.plugin.analyzers import Mistakes, WealthRatio
lazy from sp_strategy.plugin.feeds import feed
lazy from sp_strategy.plugin.indicators import ExpertPanel, Vote
lazy from sp_strategy.plugin.line_experts import IndicatorExperts
lazy from sp_strategy.plugin.strategy import PortfolioStrategy, VotingStrategy
lazy from sp_strategy.plugin.strategy_experts import StrategyExperts
lazy from sp_strategy.rules.adaptive import Adaptive
lazy from sp_strategy.rules.base import MoveRule, Rule
lazy from sp_strategy.rules.blend import Blend
lazy from sp_strategy.rules.expected_return import ExpectedReturn
lazy from sp_strategy.rules.hedging import AdaHedge, FixedShare
lazy from sp_strategy.rules.majority import (
    ConfidentMajority,
    Majority,
    WeightedConfidentMajority,
    WeightedMajority,
)
lazy from sp_strategy.rules.meta_predictions import (
    KnowledgeWeighted,
    MetaProbability,
    MinimalPivoting,
    SurprisinglyConfident,
)
lazy from sp_strategy.rules.pooled_evidence import PooledEvidence
lazy from sp_strategy.rules.regressor import Regressor
lazy from sp_strategy.rules.regret import BOA, MLPoly
lazy from sp_strategy.rules.surprisingly_popular import SurprisinglyPopular, WeightedSurprisinglyPopular
lazy from sp_strategy.studies.aggregate import aggregate
lazy from sp_strategy.studies.backtest import backtest_positions, backtest_targets
lazy from sp_strategy.studies.compare import compare
lazy from sp_strategy.studies.comparison import Comparison
lazy from sp_strategy.studies.signal import signal
lazy from sp_strategy.studies.signal_result import Signal
lazy from sp_strategy.sweeps.result import Sweep
lazy from sp_strategy.sweeps.run import sweep

__all__ = [
    "BOA",
    "AdaHedge",
    "Adaptive",
    "AllIn",
    "Audit",
    "Ballots",
    "Bars",
    "Best",
    "Blend",
    "ChoiceBallots",
    "Comparison",
    "ConfidentMajority",
    "Diagnostics",
    "EdgeTest",
    "Equal",
    "ExpectedReturn",
    "ExpertPanel",
    "Experts",
    "FixedShare",
    "IndicatorExperts",
    "InputError",
    "KnowledgeWeighted",
    "LearningExperts",
    "MLPoly",
    "Majority",
    "MarketExperts",
    "MarketOptions",
    "MetaProbability",
    "MinimalPivoting",
    "Mistakes",
    "MoveRule",
    "Optimal",
    "PaperResult",
    "PooledEvidence",
    "Portfolio",
    "PortfolioStrategy",
    "RecordedExperts",
    "Regressor",
    "Reports",
    "Rounds",
    "Rule",
    "RunOptions",
    "Scaled",
    "Schedule",
    "Signal",
    "SignalExperts",
    "SignalModel",
    "SimulatedExperts",
    "SimulatedUniverse",
    "Sizing",
    "StockExperts",
    "StrategyExperts",
    "SurprisinglyConfident",
    "SurprisinglyPopular",
    "Sweep",
    "Top",
    "Universe",
    "Verdict",
    "Vote",
    "VotingStrategy",
    "WealthRatio",
    "WeightedConfidentMajority",
    "WeightedMajority",
    "WeightedSurprisinglyPopular",
    "aggregate",
    "audit",
    "backtest_positions",
    "backtest_targets",
    "check_rule",
    "compare",
    "download",
    "feed",
    "load_ballots",
    "load_groups",
    "load_holdings",
    "load_membership",
    "load_prices",
    "load_rates",
    "load_signals",
    "load_targets",
    "load_universe",
    "paper",
    "read_journal",
    "sample_prices",
    "signal",
    "simulate_universe",
    "sweep",
]
