"""Makes `load_best_on_end` act."""

import best_on_end  # noqa: F401
