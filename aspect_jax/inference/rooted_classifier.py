"""The network for one `RootedTree` or a pair: embeddings, a `TreeEncoder` and a head on the roots."""

import dataclasses
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from aspect_jax.data.rooted.examples import RootedTask
from aspect_jax.engine.rooted_batch import RootedBatch
from aspect_jax.engine.scan import gather_rows
from aspect_jax.engine.schedule import Array
from aspect_jax.inference.classifier import EnsembleNetwork, MemberParams
from aspect_jax.models import dropout
from aspect_jax.models.dropout import DropoutStream
from aspect_jax.models.encoder import TreeEncoder
from aspect_jax.models.heads import LinearHead, PairHead


@dataclasses.dataclass(frozen=True)
class RootedClassifier(EnsembleNetwork):
    """The task, the fields of `config.model`, and the N of a cell for ordered children."""

    task: RootedTask
    max_children: int = 2

    @property
    def encoder(self) -> TreeEncoder:
        """The encoder, whose variables are `{"params": member_params}`."""
        return TreeEncoder(
            self.cell_class,
            self.hidden_dim,
            node_dropout=self.node_dropout,
            max_children=self.max_children,
            parent=None,
        )

    @property
    def head(self) -> nn.Module:
        """The module from an example's concatenated root vectors to its logits."""
        return (PairHead if self.task.tree_count == 2 else LinearHead)(len(self.task.classes))

    def create_head_input(self, state: Any) -> Any:
        return jnp.zeros(self.task.tree_count * self.hidden_dim, jnp.float32)

    def compute_logits(
        self,
        params: MemberParams,
        embeddings: Array,
        token_ids: Array | None,
        batch: RootedBatch,
        seed: Array | None = None,
    ) -> jax.Array:
        """Returns one member's logits, [examples, classes].

        Args:
            params: The member's parameters.
            embeddings: [tokens, embed_dim] the rows that `batch.input_indices` refers to.
            token_ids: [tokens] their vocabulary indices, which select the dropout masks.
            batch: The trees, with `root_slots` of shape [examples, task.tree_count].
            seed: A uint32 scalar that enables dropout.
        """
        embeddings, _, indices = self.drop_embeddings(embeddings, token_ids, batch, seed)
        hidden = self.encoder.apply(
            {"params": params}, embeddings, batch, seed, indices, method="encode_nodes"
        )
        with jax.named_scope("head"):
            roots, root_ids = gather_rows((hidden, batch.node_ids), batch.root_slots)
            if seed is not None and self.dropout:
                # A pair's trees share a mask. Otherwise dropout would make equal sentences differ.
                stream_seed = dropout.fold_in(seed, DropoutStream.HEAD)
                roots *= dropout.sample_scales(stream_seed, root_ids[:, 0], self.hidden_dim, self.dropout)[
                    :, None
                ]
            logits: Any = self.head.apply({"params": params["head"]}, roots.reshape(len(roots), -1))
            return logits
