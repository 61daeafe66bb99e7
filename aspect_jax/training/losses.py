"""The classification objective, as a loss function for `make_train_step`."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from aspect_jax.engine.batch import TreeBatch
from aspect_jax.engine.packing import TokenRows
from aspect_jax.engine.scan import gather_rows
from aspect_jax.engine.schedule import Array
from aspect_jax.engine.stacking import map_members
from aspect_jax.inference.classifier import Classifier, MemberParams, Weights
from aspect_jax.inference.rooted_classifier import RootedClassifier
from aspect_jax.models import dropout
from aspect_jax.models.cells import State
from aspect_jax.models.transformer import Transformer, get_dropout_ids
from aspect_jax.trees.tree import UNLABELED

_LOSSES: dict[str, Any] = {
    "cross_entropy": optax.softmax_cross_entropy_with_integer_labels,
    "max_margin": optax.losses.multiclass_hinge_loss,
}
_EXCLUDED_LOGIT = -1e9


class TrainingBatch(NamedTuple):
    """The input of one step on one device.

    Attributes:
        token_ids: [tokens] the distinct vocabulary indices that `trees.input_indices` refers to.
        trees: The trees.
        targets: [slots, heads] or [trees, heads] class indices, `UNLABELED`, or values of
            `Task.encode_rating_targets`.
    """

    token_ids: Array
    trees: TreeBatch
    targets: Array


@dataclasses.dataclass(frozen=True)
class ClassificationLoss:
    """The sum of the labeled nodes' losses, over all ensemble members.

    Attributes:
        classifier: The network.
        name: "cross_entropy" or "max_margin".
        every_node: Targets are given for every slot, and not only for the roots.
        adversarial: The norm of the adversarial perturbation of each embedding (Miyato et al., 2017).
        axis_name: The mesh axis over which a batch is sharded, if any.
        has_rating_targets: Some targets are from `Task.encode_rating_targets`.
    """

    classifier: Classifier
    name: str = "cross_entropy"
    every_node: bool = False
    adversarial: float = 0.0
    axis_name: str | None = None
    has_rating_targets: bool = False

    def __call__(
        self, weights: Weights, batch: TrainingBatch, seed: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """Returns the loss sum and the tree count. The table in `weights` has only the batch's rows."""

        def compute_loss(params: MemberParams, index: int) -> jax.Array:
            member_seed = dropout.fold_in(seed, index)
            embeddings = self._perturb_embeddings(params, weights["embedding_table"], batch, member_seed)
            return self.compute_member_loss(params, embeddings, batch, member_seed)

        losses = map_members(compute_loss, batch.trees, weights["members"], range(self.classifier.members))
        return jnp.stack(losses).sum(), jnp.sum(batch.trees.tree_mask)

    def compute_member_loss(
        self,
        params: MemberParams,
        embeddings: Array,
        batch: TrainingBatch,
        seed: Array | None = None,
        state_perturbations: State | None = None,
    ) -> jax.Array:
        """Returns one member's summed loss, given the `embeddings` of `batch.token_ids`."""
        classifier, trees = self.classifier, batch.trees
        leaf_states = classifier.compute_leaf_states(params, embeddings, batch.token_ids, trees, seed)
        states = classifier.compute_node_states(params, leaf_states, trees, seed, state_perturbations)
        node_ids = trees.node_ids
        if not self.every_node:
            states, node_ids = gather_rows((states, node_ids), trees.root_slots)
        logits = classifier.compute_logits(params, states, seed, node_ids)
        with jax.named_scope("head"):
            classes = jnp.maximum(batch.targets, 0)
            if self.has_rating_targets:
                is_rating_only, classes = jnp.divmod(classes, logits.shape[-1])
                groups = jnp.asarray(classifier.task.class_groups)
                is_other_group = groups[classes][..., None] != groups[None, None]
                logits = jnp.where((is_rating_only[..., None] > 0) & is_other_group, _EXCLUDED_LOGIT, logits)
            losses = _LOSSES[self.name](logits, classes)
            return jnp.sum(losses, where=batch.targets != UNLABELED)

    def _perturb_embeddings(self, params: MemberParams, embeddings: Array, *arguments: Any) -> Array:
        if not self.adversarial:
            return embeddings
        gradients = jax.grad(self.compute_member_loss, 1)(
            *jax.lax.stop_gradient((params, embeddings)), *arguments
        )
        gradients = jax.lax.psum(gradients, self.axis_name) if self.axis_name else gradients
        norms = jnp.sqrt(gradients**2 @ jnp.ones(gradients.shape[1], gradients.dtype))
        return embeddings + gradients * (self.adversarial / (norms + 1e-12))[:, None]


class ContextualBatch(NamedTuple):
    """Like `TrainingBatch`, but `trees.input_indices` refers to the slots of `rows`."""

    rows: TokenRows
    trees: TreeBatch
    targets: Array


@dataclasses.dataclass(frozen=True)
class ContextualLoss:
    """`tree_loss` on the transformer's word vectors, which all ensemble members share."""

    tree_loss: ClassificationLoss
    axis_name: str | None = None

    @property
    def classifier(self) -> Any:
        """The network."""
        return self.tree_loss.classifier

    def __call__(
        self, weights: Weights, batch: ContextualBatch, seed: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """Returns the loss sum and the tree count."""
        rows, config = batch.rows, self.classifier.transformer
        with jax.named_scope("transformer"):
            vectors: Any = Transformer(config).apply({"params": weights["transformer"]}, rows, seed)
        word_ids = get_dropout_ids(config, rows)
        tree_weights = Weights(members=weights["members"], embedding_table=vectors)
        return self.tree_loss(tree_weights, TrainingBatch(word_ids, batch.trees, batch.targets), seed)


@dataclasses.dataclass(frozen=True)
class RootedLoss:
    """The cross-entropy with each example's target distribution, summed over all ensemble members."""

    classifier: RootedClassifier
    axis_name: str | None = None

    def __call__(self, weights: Weights, batch: Any, seed: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Returns the loss sum and the example count, as `ClassificationLoss` does."""
        inputs = weights["embedding_table"], batch.token_ids, batch.trees

        def compute_logits(params: MemberParams, index: int) -> jax.Array:
            return self.classifier.compute_logits(params, *inputs, dropout.fold_in(seed, index))

        logits = map_members(compute_logits, batch.trees, weights["members"], range(self.classifier.members))
        losses = optax.softmax_cross_entropy(jnp.stack(logits), batch.targets[None])
        return losses.sum(), jnp.sum(batch.trees.tree_mask)
