"""The extraction methods, against brute force and on graphs of awkward shapes."""

import itertools
import math
import subprocess
import sys
from random import Random

import pytest

from eqsat.extract import ilp
from eqsat.extract.bound import landmark_bound, promising_nodes
from eqsat.extract.budget import Budget
from eqsat.extract.exact import extract_exact, run_exact
from eqsat.extract.fast import extract_fast, run_fast
from eqsat.extract.graph import ExtractionError, Graph, Node, NoFiniteTerm, dag_cost, needed
from eqsat.extract.local import Selection
from eqsat.extract.optimize import descend, optimize
from eqsat.extract.problem import Problem
from eqsat.extract.reduce import reduced
from eqsat.extract.search import Search
from eqsat.extract.tree import run_tree, tree_cost

COSTS = {
    "whole": lambda random: random.randint(1, 9),
    "mostly zero": lambda random: random.choice([0, 0, 0, 2]),
    "fractional": lambda random: random.random() / 1000,
    "negative": lambda random: random.randint(-4, 6),
    "far apart": lambda random: random.choice([0.5, 1, 3, 1e6, 1e19, math.inf]),
}
each_kind_of_cost = pytest.mark.parametrize("costs", COSTS)


def random_graph(seed, costs, classes=8, rising=None):
    """With cycles, self-loops, repeated children and several roots. A root may have no finite term."""
    random = Random(seed)
    rising = random.choice([0, 0.1, 0.4]) if rising is None else rising
    nodes = []
    for eclass in range(classes):
        for _ in range(random.choice([1, 1, 2, 2, 3, 4])):
            pool = range(classes) if random.random() < rising else range(eclass)
            children = random.choices(pool, k=random.choice([0, 1, 1, 2, 2, 2, 2, 3])) if pool else []
            nodes.append(Node(eclass, COSTS[costs](random) * (1 if children else 3), tuple(children)))
    random.shuffle(nodes)
    return Graph(nodes, [classes - 1, *random.choices(range(classes // 2, classes), k=random.randint(0, 3))])


def all_solutions(graph, choices=None):
    choices = choices or {}
    wanted = [*graph.roots, *(child for index in choices.values() for child in graph.nodes[index].children)]
    eclass = next((eclass for eclass in wanted if eclass not in choices), None)
    if eclass is not None:
        for index, node in enumerate(graph.nodes):
            if node.eclass == eclass and node.cost < math.inf:
                yield from all_solutions(graph, choices | {eclass: index})
        return
    finite = set()
    for _ in choices:
        finite |= {eclass for eclass, index in choices.items() if finite.issuperset(graph.nodes[index].children)}
    if len(finite) == len(choices):
        yield choices


def solvable(costs, count, **shape):
    """Random graphs, each with its least cost."""
    for seed in range(count):
        graph = random_graph(seed, costs, **shape)
        totals = [sum(graph.nodes[index].cost for index in each.values()) for each in all_solutions(graph)]
        if totals:
            yield graph, min(totals)


def at_most(left, right):
    return left <= right + 1e-9 * abs(right)


def vertex_cover(vertices, edges, seed=0):
    """Each edge is a root that needs one of its two ends, which cost 1."""
    pairs = Random(seed).sample(list(itertools.combinations(range(vertices), 2)), edges)
    nodes = [Node(vertex, 1, ()) for vertex in range(vertices)]
    nodes += [Node(vertices + edge, 0, (end,)) for edge, pair in enumerate(pairs) for end in pair]
    return Graph(nodes, range(vertices, vertices + edges))


@each_kind_of_cost
def test_the_exact_method_finds_and_proves_the_least_cost(costs):
    for graph, least in solvable(costs, 250):
        outcome = run_exact(graph, math.inf)
        assert dag_cost(graph, outcome.choices) == outcome.cost == outcome.lower_bound == pytest.approx(least, rel=1e-9)


@each_kind_of_cost
def test_any_budget_gives_a_valid_answer_and_bound(costs):
    stages = [descend, lambda searches, _: [search.tighten(math.inf) for search in searches]]
    for seed, (graph, least) in enumerate(solvable(costs, 150)):
        for outcome in optimize(graph, Budget(steps=5 * seed), stages), run_fast(graph, steps=10 * seed):
            assert dag_cost(graph, outcome.choices) == outcome.cost
            assert at_most(outcome.lower_bound, least)


@each_kind_of_cost
@pytest.mark.parametrize("lazy_tries", [0, 4])
def test_the_solver_alone_finds_and_proves_the_least_cost(costs, lazy_tries, monkeypatch):
    monkeypatch.setattr(ilp, "_LAZY_TRIES", lazy_tries)
    monkeypatch.setattr(ilp, "_MOST_CUT_ROUNDS", lazy_tries)
    for graph, least in solvable(costs, 60, rising=0.6):
        problem = reduced(Problem.of(graph), Budget())
        search = Search(problem, Budget())
        if not search.solved:
            ilp.solve(search, None, lambda: None)
        assert search.solved
        assert search.best.cost == pytest.approx(least, rel=1e-9)


@pytest.mark.parametrize("costs", ["whole", "negative"])
def test_branching_and_the_solver_agree_beyond_the_reach_of_brute_force(costs):
    for seed in range(25):
        problem = reduced(Problem.of(random_graph(seed, costs, classes=40, rising=0.15)), Budget())
        if problem and problem.roots:
            branching, solving = Search(problem, Budget()), Search(problem, Budget())
            branching.tighten(math.inf)
            branching.branch(math.inf)
            if not solving.solved:
                ilp.solve(solving, None, lambda: None)
            assert branching.solved and solving.solved
            assert branching.best.cost == solving.best.cost


@each_kind_of_cost
def test_the_bound_rules_out_no_node_of_a_solution_below_the_ceiling(costs):
    for graph, least in solvable(costs, 100):
        problem = Problem.of(graph)
        if len(problem.trees[0]) == len(problem.members):
            bound, ceiling = landmark_bound(problem, Budget()), least + 0.3 * abs(least) + 1e-4
            kept = {problem.options[node][2] for node in promising_nodes(problem, bound, ceiling, Budget())}
            assert at_most(bound.value, least)
            for solution in all_solutions(graph):
                assert kept.issuperset(solution.values()) or at_most(ceiling, dag_cost(graph, solution))


def test_local_search_keeps_its_choice_acyclic_and_its_cost_right():
    for seed in range(60):
        graph = random_graph(seed, "negative", classes=40, rising=0.4)
        problem = reduced(Problem.of(graph), Budget())
        if problem and problem.roots:
            selection = Selection(problem, problem.trees[0], Budget())
            for _ in range(5):
                selection.sweep(5, Random(seed))
                cost, picks = problem.solution(selection.choice)
                assert problem.paid + selection.cost == cost
                assert dag_cost(graph, {graph.nodes[pick].eclass: pick for pick in picks}) == cost


@pytest.mark.parametrize(("costs", "rising"), [("whole", None), ("mostly zero", None), ("negative", 0)])
def test_the_tree_method_finds_the_least_tree_cost(costs, rising):
    for graph, _ in solvable(costs, 100, rising=rising):
        least = min(tree_cost(graph, solution) for solution in all_solutions(graph))
        assert tree_cost(graph, run_tree(graph).choices) == least


@pytest.mark.parametrize("method", [extract_fast, extract_exact, run_tree])
def test_a_root_with_no_finite_term_is_an_error(method):
    graph = Graph(
        [Node(0, 1, ()), Node(1, 1, (0, 2)), Node(2, 1, (1,)), Node(2, 1, (2,)), Node(2, math.inf, ())], [0, 1]
    )
    with pytest.raises(NoFiniteTerm, match="root 1 "):
        method(graph)


@pytest.mark.parametrize("method", [extract_fast, extract_exact])
def test_the_start_is_kept_unless_something_is_cheaper(method):
    for graph, _ in solvable("mostly zero", 60):
        for start in itertools.islice(all_solutions(graph), 0, 20, 4):
            choices = method(graph, start)
            assert choices == start or dag_cost(graph, choices) < dag_cost(graph, start)


def test_ties_go_to_the_start_and_then_to_the_earlier_node():
    graph = Graph([Node(0, 1, ()), Node(0, 1, ()), Node(1, 5, ()), Node(1, 2, ()), Node(1, 2, ())], [0, 1])
    assert extract_fast(graph) == {0: 0, 1: 3}
    assert extract_fast(graph, {0: 1, 1: 2}) == {0: 1, 1: 3}


@pytest.mark.parametrize("start", [{0: 0}, {0: 0, 1: 0}, {0: 0, 1: 1}])
def test_a_start_that_is_incomplete_misplaced_or_cyclic_is_refused(start):
    with pytest.raises(ExtractionError):
        extract_fast(Graph([Node(0, 1, (1,)), Node(1, 1, (0,)), Node(1, 1, ())], [0]), start)


def test_a_product_is_dropped_when_all_of_its_users_can_fuse_it():
    a, b, product, *sums = range(8)
    nodes = [Node(a, 0, ()), Node(b, 0, ()), Node(product, 11, (a, b))]
    nodes += [Node(each, 2, (product,)) for each in sums] + [Node(each, 4, (a, b)) for each in sums]
    unfused = {eclass: eclass for eclass in range(8)}
    assert product not in extract_fast(Graph(nodes, sums), unfused)


def test_a_prohibitive_cost_elsewhere_does_not_hide_a_small_saving():
    nodes = [Node(0, 3, ()), Node(1, 2, ()), Node(2, 2, ()), Node(1, 0, (0,)), Node(2, 0, (0,)), Node(1, 1 << 60, (2,))]
    problem = Problem.of(Graph(nodes, [1, 2]))
    selection = Selection(problem, problem.trees[0], Budget())
    selection.sweep()
    assert selection.cost == 3


def test_a_class_is_added_when_enough_users_can_share_it():
    shared, *users = range(6)
    nodes = [
        Node(shared, 14, ()),
        *(Node(each, 4, ()) for each in users),
        *(Node(each, 1, (shared,)) for each in users),
    ]
    graph = Graph(nodes, users)
    assert dag_cost(graph, extract_fast(graph)) == 19


@pytest.mark.parametrize("closed", [False, True])
def test_a_deep_chain_whose_tree_cost_overflows(closed):
    depth = 6000
    nodes = [Node(0, 1, ()), Node(1, 1, ()), *([Node(0, 0, (depth - 1,))] if closed else [])]
    nodes += [Node(eclass, cost, (eclass - 1, eclass - 2)) for eclass in range(2, depth) for cost in (2, 1)]
    graph = Graph(nodes, [depth - 1])
    outcome = run_fast(graph)
    assert outcome.cost == outcome.lower_bound == depth
    assert len(needed(graph, run_tree(graph).choices)) == depth


def test_a_sum_in_every_order_is_solved_by_reductions_alone():
    subsets = range(1, 1 << 7)
    nodes = [Node(whole, 1, ()) for whole in subsets if whole.bit_count() == 1]
    nodes += [
        Node(whole, 1, (part, whole ^ part)) for whole in subsets for part in range(1, whole) if not part & ~whole
    ]
    problem = reduced(Problem.of(Graph(nodes, [subsets[-1]])), Budget())
    assert (problem.roots, problem.paid) == ([], 13)


def test_parts_that_need_the_solver_share_its_process(monkeypatch):
    monkeypatch.setattr("eqsat.extract.exact._BRANCH_STEPS", 0)
    # Cliques, whose covers leave out one vertex, and whose relaxations take half of each.
    nodes, roots, offset = [], [], 0
    for size in 5, 6, 7:
        clique = vertex_cover(size, size * (size - 1) // 2)
        nodes += [Node(c + offset, cost, tuple(k + offset for k in below)) for c, cost, below in clique.nodes]
        roots += [root + offset for root in clique.roots]
        offset = roots[-1] + 1
    graph = Graph(nodes, roots)
    outcome = run_exact(graph, math.inf)
    assert outcome.cost == outcome.lower_bound == dag_cost(graph, extract_exact(graph)) == 4 + 5 + 6


def test_work_budgets_give_the_same_answer_each_time():
    graph = vertex_cover(40, 160)
    assert extract_fast(graph) == extract_fast(graph)
    assert extract_exact(graph) == extract_exact(graph)


def test_the_fast_method_loads_no_heavy_library():
    check = "import sys, eqsat.extract.fast; print(*{'numpy', 'highspy', 'msgspec'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", check], text=True).split() == []
