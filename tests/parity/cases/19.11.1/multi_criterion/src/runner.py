from catalyst.dl import SupervisedRunner


class Runner(SupervisedRunner):
    def __init__(self):
        super().__init__(input_key=["image"], output_key=["digit_logits", "odd_logits"])
