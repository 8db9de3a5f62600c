import pytest

pytest.importorskip("torch_geometric")

import torch
import torch_geometric
from torch_geometric import nn, transforms, utils
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.loader import DataLoader


@pytest.fixture(autouse=True)
def seeded():
    torch_geometric.seed_everything(0)


def graph(nodes=6):
    return Data(torch.randn(nodes, 3), utils.to_undirected(torch.randint(nodes, (2, 2 * nodes))))


def with_gradient(result, x):
    return [result, *torch.autograd.grad(result.sin().sum(), x)]


class Network(torch.nn.Module):
    def __init__(self, first, second):
        super().__init__()
        self.first, self.second = first, second

    def forward(self, x, edge_index):
        return self.second(torch.nn.functional.relu(self.first(x, edge_index)), edge_index)


def test_the_quick_tour_on_the_karate_club(mode, recorded):
    data = torch_geometric.datasets.KarateClub(transform=transforms.NormalizeFeatures())[0]
    model, losses = Network(nn.GCNConv(data.num_features, 8), nn.GCNConv(8, 4)), []
    optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
    for _ in range(6):
        optimizer.zero_grad()
        scores = model(data.x, data.edge_index)
        loss = torch.nn.functional.cross_entropy(scores[data.train_mask], data.y[data.train_mask])
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    recorded([losses, str(data)])


CONVOLUTIONS = {
    "GCN": lambda: nn.GCNConv(-1, 2),
    "GAT": lambda: nn.GATConv(3, 1, heads=2, dropout=0.3),
    "SAGE": lambda: nn.SAGEConv(3, 2),
    "SAGE-several": lambda: nn.SAGEConv(3, 2, aggr=["max", "min", "var"]),
    "GIN": lambda: nn.GINConv(nn.MLP([3, 4, 2])),
    "Transformer": lambda: nn.TransformerConv(3, 1, heads=2, beta=True),
    "Cheb": lambda: nn.ChebConv(3, 2, K=3),
    "Edge": lambda: nn.EdgeConv(torch.nn.Linear(6, 2)),
}


@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_convolution(name, mode, recorded):
    data = graph()
    recorded(with_gradient(CONVOLUTIONS[name]()(data.x.requires_grad_(), data.edge_index), data.x))


@pytest.mark.parametrize("layout", ["coo", "csr"])
@pytest.mark.parametrize("name", ["GCN", "SAGE", "GIN"])
def test_convolution_over_a_sparse_adjacency(name, layout, mode, recorded):
    data = graph()
    adjacency = getattr(utils, f"to_torch_{layout}_tensor")(data.edge_index, size=6)
    recorded(with_gradient(CONVOLUTIONS[name]()(data.x.requires_grad_(), adjacency), data.x))


def test_pooling(mode, recorded):
    batch = Batch.from_data_list([graph(4), graph(5)])
    x, *_, owners, _, _ = nn.TopKPooling(3)(batch.x.requires_grad_(), batch.edge_index, batch=batch.batch)
    pooled = [nn.global_max_pool(x, owners), nn.aggr.Set2Set(3, 2)(x, owners)]
    pooled += [each()(batch.x, ptr=batch.ptr) for each in (nn.aggr.SoftmaxAggregation, nn.aggr.MeanAggregation)]
    recorded(with_gradient(torch.cat(pooled, 1), batch.x))


@pytest.mark.parametrize("workers", [0, 1])
def test_loader(workers, mode, recorded):
    loader = DataLoader([graph(3) for _ in range(3)], batch_size=2, shuffle=True, num_workers=workers)
    recorded([batch.to_dict() for batch in loader])


def test_a_model_is_rewritten_for_a_heterogeneous_graph(mode, recorded):
    data = HeteroData(paper={"x": torch.randn(4, 3)}, author={"x": torch.randn(3, 2)})
    data["author", "writes", "paper"].edge_index = torch.randint(3, (2, 5))
    data["paper", "cites", "paper"].edge_index = torch.randint(4, (2, 5))
    data = transforms.ToUndirected()(data)
    models = Network(nn.SAGEConv((-1, -1), 4), nn.SAGEConv((-1, -1), 2)), nn.GraphSAGE((-1, -1), 2, 2, jk="cat")
    recorded([nn.to_hetero(model, data.metadata())(data.x_dict, data.edge_index_dict) for model in models])


def test_transforms_and_utilities(mode, recorded):
    steps = [transforms.AddSelfLoops(), transforms.AddRandomWalkPE(2), transforms.RandomLinkSplit(0.2, 0.2)]
    data = graph()
    recorded([split.to_dict() for split in transforms.Compose(steps)(data)], "splits")
    results = utils.k_hop_subgraph(0, 1, data.edge_index), utils.get_laplacian(data.edge_index, normalization="sym")
    recorded([*results, utils.to_dense_adj(data.edge_index), utils.dropout_edge(data.edge_index)])


def test_a_hook_sees_messages_until_it_is_removed(mode, recorded):
    data, layer, seen = graph(), nn.SAGEConv(3, 2), []
    with layer.register_message_forward_hook(lambda module, inputs, output: seen.append(output.sum())):
        layer(data.x, data.edge_index)
    layer(data.x, data.edge_index)
    recorded(seen)
