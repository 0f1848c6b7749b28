"""Plain attention pooling (Ilse et al., 2018), trained on the candidate likelihood.

Layers of 256 and 128, Adam, batches of 32 bags, 30 epochs. To be a fair peer it works
on whole batches, with no loop over bags and no padding.
"""

import numpy as np
import torch
from sklearn.preprocessing import StandardScaler
from torch import nn


class AttentionPeer:
    def __init__(self, seed: int, device: str = "cpu", batch_size: int = 32):
        self.seed, self.device, self.batch_size = seed, device, batch_size

    def _scores(self, bags):
        instances = torch.cat(bags)
        sizes = torch.tensor([len(bag) for bag in bags], device=self.device)
        owner = torch.repeat_interleave(sizes, output_size=len(instances))
        hidden = self.body(instances)
        weights = self.attention(hidden).exp()  # tanh bounds the logits.
        totals = weights.new_zeros(len(bags), 1).index_add(0, owner, weights)
        pooled = hidden.new_zeros(len(bags), 128).index_add(0, owner, weights * hidden)
        return self.output(pooled / totals)

    def _tensors(self, bags):
        table = torch.tensor(
            self.scaler.transform(bags.instances()), dtype=torch.float32
        )
        return table.to(self.device).split(bags.sizes.tolist())

    def fit(self, bags, candidates):
        torch.manual_seed(self.seed)
        self.classes = np.asarray(candidates.columns)
        self.scaler = StandardScaler().fit(bags.instances())
        self.body = nn.Sequential(
            nn.Linear(bags.shape[1], 256), nn.ReLU(), nn.Linear(256, 128), nn.ReLU()
        )
        self.attention = nn.Sequential(nn.Linear(128, 64), nn.Tanh(), nn.Linear(64, 1))
        self.output = nn.Linear(128, len(self.classes))
        parts = nn.ModuleList([self.body, self.attention, self.output]).to(self.device)
        optimizer = torch.optim.Adam(parts.parameters(), fused=True)
        tables, support = self._tensors(bags), torch.tensor(candidates.to_numpy()).log()
        for _ in range(30):
            for batch in torch.randperm(len(bags)).split(self.batch_size):
                scores = self._scores([tables[bag] for bag in batch.tolist()])
                inside = scores.log_softmax(dim=1) + support[batch].to(self.device)
                optimizer.zero_grad()
                inside.logsumexp(dim=1).mean().neg().backward()
                optimizer.step()
        self.output.bias.cpu()  # Wait for a GPU to finish, so that the clock is fair.
        return self

    @torch.no_grad()
    def predict(self, bags):
        return self.classes[self._scores(self._tensors(bags)).argmax(dim=1).cpu()]
