"""The four models in DyNet, written node by node and batched by DyNet itself."""

from itertools import islice

import dynet_config

from aspect_jax.data.vocabulary import Vocabulary
from aspect_jax.studies.workloads import Workload
from aspect_jax.trees.tree import Tree

SETTINGS = ({"autobatch": 1}, {"autobatch": 2})  # By agenda, and by depth.
PREDICTION_BATCH_SIZES = (20, 100)


class Implementation:
    def __init__(self, workload: Workload, vocabulary: Vocabulary, class_count: int, autobatch: int):
        dynet_config.set(mem=2048, random_seed=1, autobatch=autobatch)
        import dynet  # It reads its configuration on import.

        self.dy, self.workload, self.vocabulary = dynet, workload, vocabulary
        self.is_lstm = "lstm" in workload.cell
        self.model = dynet.ParameterCollection()
        self.embedding_table = self.model.add_lookup_parameters((len(vocabulary), workload.embed_dim))
        self.add_parameters(class_count)
        self.trainer = dynet.AdagradTrainer(self.model, 0.01)
        self.trainer.set_clip_threshold(0)
        self.trainer.set_sparse_updates(True)

    def add_parameters(self, class_count: int) -> None:
        d, embed_dim = self.workload.hidden_dim, self.workload.embed_dim
        add, gate_dim = self.model.add_parameters, 5 * d if self.is_lstm else d
        self.U, self.b = add((gate_dim, 2 * d)), add(gate_dim)
        self.S, self.s = add((class_count, d)), add(class_count)
        if self.is_lstm:
            self.W, self.w = add((3 * d, embed_dim)), add(3 * d)
        self.V = add((d * 2 * d, 2 * d)) if self.workload.cell in ("rntn", "tensor_tree_lstm") else None

    def prepare(self, trees: list[Tree], labeled: bool) -> list:
        token_ids = iter(self.vocabulary.encode(trees)[0].tolist())
        return [(list(islice(token_ids, len(tree.words))), tree) for tree in trees]

    def train(self, batch: list) -> None:
        dy = self.dy
        dy.renew_cg()
        leaf_cache, states, labels = {}, [], []
        for words, tree in batch:
            hidden = self._compute_hidden(words, tree, leaf_cache)
            labeled_nodes = slice(None) if self.workload.supervision == "all" else slice(-1, None)
            states += hidden[labeled_nodes]
            labels += tree.labels[labeled_nodes]
        loss = dy.sum_batches(dy.pickneglogsoftmax_batch(self._compute_logits(states), labels)) / len(batch)
        self.minimize(loss)

    def minimize(self, loss) -> None:
        loss.forward()
        loss.backward()
        self.trainer.update()

    def synchronize(self) -> None:
        """DyNet on CPU has finished when its calls return."""

    def predict(self, batch: list) -> None:
        self.dy.renew_cg()
        leaf_cache = {}
        self._compute_logits(
            [self._compute_hidden(words, tree, leaf_cache)[-1] for words, tree in batch]
        ).npvalue()

    def _compute_logits(self, states: list):
        return self.dy.affine_transform([self.s, self.S, self.dy.concatenate_to_batch(states)])

    def _compute_leaf(self, word: int) -> tuple:
        dy, d = self.dy, self.workload.hidden_dim
        if not self.is_lstm:
            return self.embedding_table[word], None
        z = dy.affine_transform([self.w, self.W, self.embedding_table[word]])
        c = dy.cmult(dy.logistic(dy.pick_range(z, 0, d)), dy.tanh(dy.pick_range(z, 2 * d, 3 * d)))
        return dy.cmult(dy.logistic(dy.pick_range(z, d, 2 * d)), dy.tanh(c)), c

    def _compute_hidden(self, words: list[int], tree: Tree, leaf_cache: dict) -> list:
        dy, d, pick = self.dy, self.workload.hidden_dim, self.dy.pick_range
        for word in words:
            if word not in leaf_cache:
                leaf_cache[word] = self._compute_leaf(word)
        h, c = [leaf_cache[word][0] for word in words], [leaf_cache[word][1] for word in words]
        activation = dy.rectify if self.workload.cell == "rnn" else dy.tanh
        for left, right in zip(tree.left, tree.right, strict=True):
            x = dy.concatenate([h[left], h[right]])
            z = dy.affine_transform([self.b, self.U, x])
            u = pick(z, 4 * d, 5 * d) if self.is_lstm else z
            if self.V is not None:
                u = u + dy.reshape(self.V * x, (d, 2 * d)) * x
            if not self.is_lstm:
                h.append(activation(u))
                continue
            i, f, g, o = (dy.logistic(pick(z, k * d, (k + 1) * d)) for k in range(4))
            c.append(dy.esum([dy.cmult(i, dy.tanh(u)), dy.cmult(f, c[left]), dy.cmult(g, c[right])]))
            h.append(dy.cmult(o, dy.tanh(c[-1])))
        return h
