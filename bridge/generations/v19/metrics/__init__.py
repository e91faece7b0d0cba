"""The metric callbacks of 19.x. `output_key` names predictions, `input_key` targets."""
