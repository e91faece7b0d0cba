"""The release loads `resume` into every stage, and gives each the checkpoint's name.
Start at the stage that wrote it, which here is the last.
"""

from catalyst.dl import ConfigExperiment, utils

all_stages = ConfigExperiment.stages.fget


def stages(self):
    names = all_stages(self)
    resume = self.get_state_params(names[0]).get("resume")
    return names[names.index(utils.load_checkpoint(resume)["stage"]) :] if resume else names


ConfigExperiment.stages = property(stages)
