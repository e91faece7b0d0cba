"""One encoder with a tree of heads."""

from collections import OrderedDict
from collections.abc import Mapping
from copy import deepcopy
from typing import Any, ClassVar

from torch import Tensor, nn

from bridge.contrib.layers.common import Normalize
from bridge.contrib.models.sequential import SequentialNet
from bridge.errors import UsageError
from bridge.utils.dicts import flatten_dict


class Hydra(nn.Module):
    """Gives `features`, `embeddings`, each head's output by its path, and embedded targets.

    In a config, a head whose name starts with `_` is a branch of further heads, and its `_hidden`
    is a net that they share. Any other head holds the arguments of a `SequentialNet`.
    """

    parent_keyword = "_"
    hidden_keyword = "_hidden"
    normalize_keyword = "normalize_output"
    _net_type: ClassVar[type[SequentialNet]] = SequentialNet

    def __init__(
        self,
        heads: nn.ModuleDict,
        encoder: nn.Module | None = None,
        embedders: nn.ModuleDict | None = None,
    ) -> None:
        super().__init__()
        self.encoder = encoder or nn.Sequential()
        self.heads = heads
        self.embedders: Any = embedders or {}

    def forward(self, features: Tensor, **targets_kwargs: Tensor) -> dict[str, Tensor]:
        embeddings = self.encoder(features)
        return {
            "features": features,
            "embeddings": embeddings,
            **flatten_dict(self.forward_head(embeddings, self.heads)),
            **{
                f"{key}_embeddings": self.embedders[key](target)
                for key, target in targets_kwargs.items()
            },
        }

    def forward_tuple(self, features: Tensor) -> tuple[Tensor, ...]:
        """Return the outputs as a tuple, without those of shared nets, for tracing."""
        return tuple(
            output for path, output in self.forward(features).items() if not path.endswith("/")
        )

    @classmethod
    def forward_head(cls, head_input: Tensor, head: nn.Module) -> Any:
        """Return a head's output, or a branch's by name, with its shared net's under `""`."""
        if not isinstance(head, nn.ModuleDict):
            return head(head_input)
        children, outputs = dict(head.items()), {}
        if cls.hidden_keyword in children:
            outputs[""] = head_input = children.pop(cls.hidden_keyword)(head_input)
        return outputs | {
            name: cls.forward_head(head_input, child) for name, child in children.items()
        }

    @classmethod
    def get_from_params(
        cls,
        heads_params: dict[str, Any],
        encoder_params: Mapping[str, Any] | None = None,
        embedders_params: Mapping[str, Any] | None = None,
        in_features: int | None = None,
    ) -> "Hydra":
        encoder = None
        if encoder_params is not None:
            encoder, in_features = cls._encoder(dict(encoder_params)), _width(encoder_params)
        if in_features is None:
            raise UsageError("Hydra needs `encoder_params` or `in_features`")
        heads = cls.parse_head_params(deepcopy(heads_params), in_features)
        sizes = (embedders_params or {}).items()
        embedders = nn.ModuleDict({key: cls._embedder(table, in_features) for key, table in sizes})
        return cls(heads=heads, encoder=encoder, embedders=embedders)

    @classmethod
    def parse_head_params(cls, head_params: Any, in_features: int, is_leaf: bool = False) -> Any:
        """Build a head or a branch. This consumes `head_params`."""
        if is_leaf:
            return cls._head(head_params, in_features)
        branch = nn.ModuleDict()
        if (shared := head_params.pop(cls.hidden_keyword, None)) is not None:
            branch[cls.hidden_keyword] = cls._head(shared, in_features)
            in_features = _width(shared)
        for name, child in head_params.items():
            is_branch = name.startswith(cls.parent_keyword)
            branch[name] = cls.parse_head_params(child, in_features, not is_branch)
        return branch

    @classmethod
    def _encoder(cls, arguments: dict[str, Any]) -> nn.Module:
        normalize = arguments.pop(cls.normalize_keyword, False)
        net = cls._net_type(**arguments)
        return nn.Sequential(net, Normalize()) if normalize else net

    @classmethod
    def _head(cls, head: int | dict[str, Any], in_features: int) -> nn.Module:
        arguments: Any = {"hiddens": [head], "layer_fn": nn.Linear} if type(head) is int else head
        normalize = arguments.pop(cls.normalize_keyword, False)
        # In place: heads that share one list, by a YAML alias, grow as they did in Catalyst.
        arguments["hiddens"].insert(0, in_features)
        return _named("net", cls._net_type(**arguments), normalize)

    @classmethod
    def _embedder(cls, table: int | Mapping[str, Any], width: int) -> nn.Module:
        arguments: Any = {"num_embeddings": table} if isinstance(table, int) else dict(table)
        normalize = arguments.pop(cls.normalize_keyword, False)
        return _named("embedding", nn.Embedding(embedding_dim=width, **arguments), normalize)


def _width(net: int | Mapping[str, Any]) -> int:
    return net if isinstance(net, int) else net["hiddens"][-1]


def _named(name: str, module: nn.Module, normalize: bool) -> nn.Sequential:
    ending = {"normalize": Normalize()} if normalize else {}
    return nn.Sequential(OrderedDict({name: module, **ending}))
