"""The review network: word embeddings, a `TreeEncoder` and a head, as pure functions of the parameters."""

import dataclasses
import functools
import math
from typing import Any, NotRequired, TypedDict

import flax.linen as nn
import jax
import jax.numpy as jnp

from aspect_jax.data.tasks import Task
from aspect_jax.engine.backend import optimization_barrier
from aspect_jax.engine.batch import TreeBatch
from aspect_jax.engine.scan import PyTree, gather_rows
from aspect_jax.engine.schedule import Array
from aspect_jax.engine.stacking import unstack_pytree
from aspect_jax.errors import InputError
from aspect_jax.inference.routing import RoutedHead, RoutedTreeLSTM
from aspect_jax.models import dropout
from aspect_jax.models.cells import State, get_cell_class, scale_hidden
from aspect_jax.models.dropout import DropoutStream
from aspect_jax.models.encoder import TreeEncoder
from aspect_jax.models.heads import LinearHead
from aspect_jax.models.transformer import TransformerConfig

type MemberParams = dict[str, PyTree]
"""One ensemble member's parameters, under "cell" and "head"."""


class Weights(TypedDict):
    """Trainable arrays. The members share `embedding_table`, [vocabulary, embed_dim], or `transformer`."""

    members: list[MemberParams]
    embedding_table: NotRequired[Array]
    transformer: NotRequired[dict[str, PyTree]]


@dataclasses.dataclass(frozen=True)
class EnsembleNetwork:
    """A task and the fields of `config.model`. A method applies dropout if it is given a `seed`."""

    task: Any
    cell: str = "tree_lstm"
    members: int = 1
    embed_dim: int = 50
    hidden_dim: int = 50
    tensor_rank: int = 0
    init: str = "default"
    dropout: float = 0.0
    node_dropout: float = 0.0
    tensor_dropout: float = 0.0
    word_dropout: float = 0.0
    vector_dropout: float = 0.0
    # A field, so that registering another class under the same name invalidates compiled code.
    cell_class: Any = dataclasses.field(init=False)

    def __post_init__(self) -> None:
        try:
            object.__setattr__(self, "cell_class", get_cell_class(self.cell))
        except ValueError as error:
            raise InputError(
                f"model.cell: {error} Import its module first: "
                "on a command line, name it with `--cell-module` (`--cell_module` in experiments/)."
            ) from None

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles the cell by its registered name, since a class from a config file is not importable."""
        return type(self), tuple(
            getattr(self, field.name) for field in dataclasses.fields(self) if field.init
        )

    @property
    def has_custom_cell(self) -> bool:
        """Whether the cell is defined outside this package."""
        return not self.cell_class.__module__.startswith("aspect_jax.")

    @property
    def encoder(self) -> TreeEncoder:
        """The encoder, whose variables are `{"params": member_params}`."""
        raise NotImplementedError

    @property
    def head(self) -> nn.Module:
        """The module that computes logits."""
        raise NotImplementedError

    def create_head_input(self, state: State) -> Any:
        """Returns an input with which to initialize `head`, given one node's `state`."""
        return state

    def init_members(self, key: jax.Array) -> list[MemberParams]:
        """Returns the initial parameters of each ensemble member. The other methods take one member's."""

        def init_member(key: jax.Array) -> MemberParams:
            cell_key, head_key = jax.random.split(key)
            state, cell_params = self.encoder.init_cell(cell_key, self.embed_dim)
            head_params = self.head.init(head_key, self.create_head_input(state))["params"]
            return {"cell": cell_params, "head": head_params}

        return unstack_pytree(jax.vmap(init_member)(jax.random.split(key, self.members)))

    def drop_embeddings(
        self, embeddings: Array, token_ids: Any, batch: Any, seed: Array | None
    ) -> tuple[Any, ...]:
        """Applies vector and word dropout. Returns new `embeddings`, `token_ids` and input indices."""
        indices = batch.input_indices
        if seed is not None and self.vector_dropout:
            stream_seed = dropout.fold_in(seed, DropoutStream.EMBEDDINGS)
            embeddings = embeddings * dropout.sample_scales(
                stream_seed, token_ids, self.embed_dim, self.vector_dropout
            )
        if seed is not None and self.word_dropout:
            stream_seed = dropout.fold_in(seed, DropoutStream.WORDS)
            keep = dropout.sample_keep_mask(stream_seed, batch.node_ids[: len(indices)], self.word_dropout)
            indices = jnp.where(keep, indices, len(embeddings))  # A dropped word gets an appended zero row.
            embeddings = jnp.pad(embeddings, ((0, 1), (0, 0)))
            token_ids = jnp.pad(token_ids, (0, 1), constant_values=-1)
        return optimization_barrier(embeddings), token_ids, indices


@dataclasses.dataclass(frozen=True)
class Classifier(EnsembleNetwork):
    """The review network, for binary trees. A `transformer` replaces the embedding table."""

    task: Task
    transformer: TransformerConfig | None = None

    @property
    def encoder(self) -> TreeEncoder:
        """The encoder, whose variables are `{"params": member_params}`."""
        cell: Any = self.cell_class
        if issubclass(cell, RoutedTreeLSTM):
            aspect_count, rating_count = self.task.grid_shape
            cell = functools.partial(cell, aspect_count=aspect_count, rating_count=rating_count)
        return TreeEncoder(
            cell,
            self.hidden_dim,
            self.tensor_rank,
            self.init,
            self.node_dropout,
            self.tensor_dropout,
            parent=None,
        )

    @property
    def head(self) -> nn.Module:
        """The module from one node's state to its logits."""
        if issubclass(self.cell_class, RoutedTreeLSTM):
            return RoutedHead(*self.task.grid_shape, has_absent_class=self.task.is_multi)
        return LinearHead(math.prod(self.task.logit_shape))

    def encode_words(
        self,
        params: MemberParams,
        embeddings: Array,
        seed: Array | None = None,
        token_ids: Array | None = None,
    ) -> State:
        """Returns the leaf states, [words, ...], of `embeddings`, [words, embed_dim]."""
        return self.encoder.apply({"params": params}, embeddings, seed, token_ids, method="encode_leaves")

    def compute_leaf_states(
        self,
        params: MemberParams,
        embeddings: Array,
        token_ids: Array,
        batch: TreeBatch,
        seed: Array | None = None,
    ) -> State:
        """Computes a state for each distinct word, and copies it to that word's leaves.

        Args:
            params: One member's parameters.
            embeddings: [tokens, embed_dim] the rows that `batch.input_indices` refers to.
            token_ids: [tokens] their vocabulary indices.
            batch: The trees.
            seed: A uint32 scalar that enables dropout.

        Returns:
            [leaves, ...] states in slot order.
        """
        embeddings, token_ids, indices = self.drop_embeddings(embeddings, token_ids, batch, seed)
        states = self.encode_words(params, embeddings, seed, token_ids)
        with jax.named_scope("leaves"):
            return gather_rows(optimization_barrier(states), indices)

    def compute_node_states(
        self,
        params: MemberParams,
        leaf_states: State,
        batch: TreeBatch,
        seed: Array | None = None,
        state_perturbations: State | None = None,
    ) -> State:
        """Returns every slot's state, [slots, ...]. See `TreeEncoder.compose`."""
        return self.encoder.apply(
            {"params": params},
            leaf_states,
            batch,
            self.embed_dim,
            seed,
            state_perturbations,
            method="compose",
        )

    def compute_logits(
        self, params: MemberParams, states: State, seed: Array | None = None, node_ids: Any = None
    ) -> jax.Array:
        """Returns [nodes, heads, classes] logits for [nodes, ...] `states`. Dropout needs `node_ids` too."""
        with jax.named_scope("head"):
            if seed is not None and self.dropout:
                stream_seed = dropout.fold_in(seed, DropoutStream.HEAD)
                states = scale_hidden(
                    states, dropout.sample_scales(stream_seed, node_ids, self.hidden_dim, self.dropout)
                )
            logits: Any = jax.vmap(lambda state: self.head.apply({"params": params["head"]}, state))(states)
            return logits.reshape(len(logits), *self.task.logit_shape)
