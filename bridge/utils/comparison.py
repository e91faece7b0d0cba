"""Whether a score improves on another."""


class MetricHandler:
    """Compares a score with the best so far, and returns whether it is better by `min_delta`."""

    def __init__(self, minimize: bool = True, min_delta: float = 1e-6) -> None:
        self.minimize = minimize
        self.min_delta = min_delta

    def is_better(self, score: float, best: float) -> bool:
        return score <= best - self.min_delta if self.minimize else score >= best + self.min_delta

    def __call__(self, score: float, best_score: float) -> bool:
        return self.is_better(score, best_score)
