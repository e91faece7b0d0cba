"""The metrics and metric callbacks of 20.x. `output_key` names predictions, `input_key` targets."""
