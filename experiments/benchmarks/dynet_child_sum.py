"""The Child-Sum Tree-LSTM on sentence pairs in DyNet, written node by node and batched by DyNet itself."""

from itertools import islice

from benchmarks import dynet_peer
from benchmarks.dynet_peer import PREDICTION_BATCH_SIZES, SETTINGS

from aspect_jax.data.rooted.examples import RootedExample, get_token_lists

__all__ = ["PREDICTION_BATCH_SIZES", "SETTINGS", "Implementation"]

_HEAD_DIM = 50


class Implementation(dynet_peer.Implementation):
    def add_parameters(self, class_count: int) -> None:
        add, d, embed_dim = self.model.add_parameters, self.workload.hidden_dim, self.workload.embed_dim
        self.W, self.w, self.U = add((3 * d, embed_dim)), add(3 * d), add((3 * d, d))
        self.W_f, self.w_f, self.U_f = add((d, embed_dim)), add(d), add((d, d))
        self.H, self.h = add((_HEAD_DIM, 2 * d)), add(_HEAD_DIM)
        self.S, self.s = add((class_count, _HEAD_DIM)), add(class_count)

    def prepare(self, examples: list[RootedExample], labeled: bool) -> tuple[list, list[int]]:
        pairs = [example.trees for example in examples]
        token_ids = iter(self.vocabulary.encode(get_token_lists(pairs))[0].tolist())
        trees = [
            (list(islice(token_ids, len(tree))), tree.get_children(), tree.root)
            for pair in pairs
            for tree in pair
        ]
        return trees, [int(example.target) - 1 for example in examples]

    def train(self, batch: tuple[list, list[int]]) -> None:
        trees, labels = batch
        losses = self.dy.pickneglogsoftmax_batch(self._compute_pair_logits(trees), labels)
        self.minimize(self.dy.sum_batches(losses) / len(labels))

    def predict(self, batch: tuple[list, list[int]]) -> None:
        self._compute_pair_logits(batch[0]).npvalue()

    def _compute_pair_logits(self, trees: list):
        dy, gate_inputs, forget_inputs, leaves = self.dy, {}, {}, {}  # The caches are by word.
        dy.renew_cg()

        def compute_state(words: list[int], children: list[list[int]], node: int) -> tuple:
            if (word := words[node]) not in gate_inputs:
                gate_inputs[word] = dy.affine_transform([self.w, self.W, self.embedding_table[word]])
            if not children[node]:
                if word not in leaves:
                    leaves[word] = self._apply_gates(gate_inputs[word], [])
                return leaves[word]
            if word not in forget_inputs:
                forget_inputs[word] = dy.affine_transform([self.w_f, self.W_f, self.embedding_table[word]])
            states = [compute_state(words, children, child) for child in children[node]]
            memories = [dy.cmult(dy.logistic(forget_inputs[word] + self.U_f * h), c) for h, c in states]
            return self._apply_gates(gate_inputs[word] + self.U * dy.esum([h for h, _ in states]), memories)

        roots = [compute_state(*tree)[0] for tree in trees]
        first, second = dy.concatenate_to_batch(roots[::2]), dy.concatenate_to_batch(roots[1::2])
        features = dy.concatenate([dy.cmult(first, second), dy.abs(first - second)])
        return dy.affine_transform(
            [self.s, self.S, dy.logistic(dy.affine_transform([self.h, self.H, features]))]
        )

    def _apply_gates(self, z, memories: list) -> tuple:
        dy, d = self.dy, self.workload.hidden_dim
        i, o, u = (dy.pick_range(z, index * d, (index + 1) * d) for index in range(3))
        c = dy.cmult(dy.logistic(i), dy.tanh(u))
        c = dy.esum([c, *memories]) if memories else c
        return dy.cmult(dy.logistic(o), dy.tanh(c)), c
