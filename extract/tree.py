"""Extraction by tree cost, which pays for a class each time that it is used, as egg's own extractor does."""

from collections import Counter
from collections.abc import Mapping

from eqsat.extract.graph import Graph, Node, dag_cost, needed
from eqsat.extract.optimize import Outcome
from eqsat.extract.problem import Problem, cheapest_trees


def run_tree(graph: Graph) -> Outcome:
    """The least tree cost, unless the graph has both cycles and negative costs. The outcome prices it as a DAG."""
    problem = Problem.of(graph)
    repeats = {
        node: Counter(graph.nodes[pick].children)
        for node, (_, distinct, pick) in enumerate(problem.options)
        if len(distinct) < len(graph.nodes[pick].children)
    }
    trees, _ = cheapest_trees(problem, problem.cost, repeats)
    problem.check_roots(trees)
    choices = {eclass: problem.options[node][2] for eclass, node in trees.items()}
    if problem.has_rewards:
        _collect_rewards(graph, problem, choices)
    choices = needed(graph, choices)
    return Outcome(choices, dag_cost(graph, choices), problem.most_reward)


def tree_cost(graph: Graph, choices: Mapping[int, int]) -> float:
    """The cost of the roots' terms written out in full, which may overflow."""
    cost: dict[int, float] = {}
    for eclass, index in needed(graph, choices).items():
        cost[eclass] = _total(graph.nodes[index], cost)
    return sum(cost[root] for root in graph.roots)


def _collect_rewards(graph: Graph, problem: Problem, choices: dict[int, int]) -> None:
    """Knuth's algorithm settles a class before a dearer child can bring a reward, so chooses again, children first."""
    rank = {eclass: index for index, eclass in enumerate(choices)}
    cost: dict[int, float] = {}
    for group in problem.groups:
        for eclass in sorted(rank.keys() & group, key=rank.__getitem__):
            picks = [problem.options[node][2] for node in problem.members[eclass]]
            ready = [pick for pick in picks if all(child in cost for child in graph.nodes[pick].children)]
            cost[eclass], choices[eclass] = min((_total(graph.nodes[pick], cost), pick) for pick in ready)


def _total(node: Node, cost: Mapping[int, float]) -> float:
    return node.cost + sum(cost[child] for child in node.children)
