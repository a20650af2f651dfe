"""How many experts, and how good, before each rule beats the best one?

A simulation: the experts' signals are drawn from the coming move, so nothing here can be traded.
"""

import sp_strategy as sp

SIZES = [3, 5, 9, 15, 25, 51, 101]
SKILLS = [0.56, 0.58, 0.61, 0.7]
SEEDS = 20
MIN_WIN_RATE = 0.9

result = sp.sweep(
    sp.sample_prices().tail(1000),
    experts=sp.SimulatedExperts(),
    rules="all",
    grid={"n_experts": SIZES, "skill": SKILLS, "seed": range(SEEDS)},
    fill="close",
    fee_bps=0,
)
cells = result.table.assign(beat=result.table["mistakes"] < result.table["best_expert_mistakes"])
share = cells.groupby(["strategy", "skill", "n_experts"], sort=False)["beat"].mean().unstack()

# A size counts only if every larger one does too, so that one lucky size is not the answer.
enough = (share >= MIN_WIN_RATE).iloc[:, ::-1].cummin(axis=1).iloc[:, ::-1]
fewest = enough.idxmax(axis=1).where(enough.any(axis=1), f">{SIZES[-1]}").unstack(sort=False)

print("SIMULATION (uses future): the experts' signals are drawn from the coming move.\n")
print("The fewest experts with which a rule makes fewer mistakes than the best of them in hindsight,")
print(
    f"in at least {MIN_WIN_RATE:.0%} of {SEEDS} runs of 1,000 days. "
    "Skill is one expert's chance of being right.\n"
)
print(fewest.to_string())
