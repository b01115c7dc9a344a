"""Rewrites a function so that both sides of its simple branches can be run and merged.

An `if` on the data inside a loop over observations has too many paths to explore. Here

    if u[i] < p:                fork = __merge__.fork(site, u[i] < p, ("x",))
        x = a                   if fork.yes: x = a
    else:             becomes   if fork.both: (x,) = fork.switch()
        x = b                   if fork.no: x = b
                                if fork.both: (x,) = fork.join()

Calls and assignments into objects pass through `__merge__` too, which refuses any effect that it
cannot confine to the replications that take a side. With known conditions the code means what it
did before. `merging.py` has the run-time half.
"""

import ast
import copy
import linecache
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType
from typing import Any

HELPER = "__merge__"
# The argument that marks the lambdas made here.
_THUNK = "__thunk__"

_SIMPLE = (ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Expr, ast.Pass, ast.If, ast.For)
# These mean something else inside a lambda.
_TIED_TO_FRAME = (ast.NamedExpr, ast.Yield, ast.YieldFrom, ast.Await)
_FIXED_INDICES = (ast.Constant, ast.Slice, ast.Tuple, type(None))
_CONSUMERS = ("sum", "list", "max", "min")


def _code(template: str, at: Any, **parts: Any) -> Any:
    """The template's statements, with each capitalised name filled in, on the line of `at`."""

    class Fill(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> Any:
            part = parts.get(node.id, node)
            return part if isinstance(part, ast.AST | list) else ast.Constant(part)

        def visit_Expr(self, node: ast.Expr) -> Any:
            filled = self.visit(node.value)
            return filled if isinstance(filled, list) else ast.Expr(filled)

    tree = ast.parse(template.replace("lambda:", f"lambda *{_THUNK}:").replace("$", HELPER))
    for node in ast.walk(tree):
        ast.copy_location(node, at)
    return [ast.copy_location(statement, at) for statement in Fill().visit(tree).body]


def _expression(template: str, at: Any, **parts: Any) -> Any:
    return _code(f"_ = {template}", at, **parts)[0].value


def _within(*nodes: Any) -> Iterator[Any]:
    return (inner for node in nodes for inner in ast.walk(node))


def _can_defer(*nodes: Any) -> bool:
    return not any(
        isinstance(node, _TIED_TO_FRAME) or getattr(node, "id", "") == "super"
        for node in _within(*nodes)
    )


def _is_simple(block: list[Any]) -> bool:
    statements = (node for node in _within(*block) if isinstance(node, ast.stmt))
    return all(isinstance(node, _SIMPLE) for node in statements) and _can_defer(*block)


def _names(nodes: Any, context: type) -> list[str]:
    found = (node for node in _within(*nodes) if isinstance(node, ast.Name))
    return [node.id for node in found if isinstance(node.ctx, context)]


def _single_exit(block: list[Any], exit: type) -> list[Any] | None:
    """The block with its early `return`s or `continue`s made into `else`s, if that is simple."""
    if not block:
        return None if exit is ast.Return else []
    first, rest = block[0], block[1:]
    if isinstance(first, exit):
        value = getattr(first, "value", None)
        if exit is ast.Continue:
            return _code("pass", first)
        return _code("__result__ = VALUE", first, VALUE=value) if value else None
    if isinstance(first, ast.If) and any(isinstance(node, exit) for node in _within(first)):
        leaves = [side and isinstance(side[-1], exit) for side in (first.body, first.orelse)]
        if rest and not any(leaves):
            return None
        yes, no = (_single_exit([*side, *rest], exit) for side in (first.body, first.orelse))
        if yes is None or no is None:
            return None
        return [ast.copy_location(ast.If(first.test, yes, no), first)]
    others = _single_exit(rest, exit) if _is_simple([first]) else None
    return None if others is None else [first, *others]


def _tail_merged(block: list[Any], exit: type) -> list[Any]:
    """From the first `if` after which all is simple, the block has one way out."""
    for start, statement in enumerate(block):
        if isinstance(statement, ast.If) and any(isinstance(x, exit) for x in _within(statement)):
            tail = _single_exit(block[start:], exit)
            if tail is not None and _is_simple(tail):
                ending = _code("return __result__", block[-1]) if exit is ast.Return else []
                return [*block[:start], *tail, *ending]
    return block


def _growing_lists(function: ast.FunctionDef) -> set[str]:
    """The local names that only ever hold new lists."""
    made: list[str] = []
    for node in _within(function):
        if isinstance(node, ast.Assign) and len(node.targets) == 1:
            targets, values = node.targets, [node.value]
            if isinstance(targets[0], ast.Tuple) and isinstance(node.value, ast.Tuple):
                targets, values = targets[0].elts, node.value.elts
            pairs = zip(targets, values, strict=False)
            made += [x.id for x, y in pairs if isinstance(x, ast.Name) and isinstance(y, ast.List)]
    stored = _names([function], ast.Store)
    stored += [node.arg for node in _within(function) if isinstance(node, ast.arg)]
    stored += [
        name for node in _within(function) if isinstance(node, ast.Nonlocal) for name in node.names
    ]
    return {name for name in made if made.count(name) == stored.count(name)}


class _Rewriter(ast.NodeTransformer):
    def __init__(self, filename: str) -> None:
        self.filename, self.lists, self.forks = filename, set[str](), 0
        # The expressions whose values are indexed again, or are the probabilities of a draw.
        self.used_at_once: set[ast.AST] = set()

    def _site(self, node: Any) -> str:
        return f"{self.filename}:{node.lineno}:{node.col_offset}:{type(node).__name__}"

    def _block(self, block: list[Any]) -> list[Any]:
        return self.generic_visit(ast.Module(block, [])).body  # type: ignore[attr-defined]

    def visit_FunctionDef(self, node: ast.FunctionDef) -> Any:
        outer = self.lists
        node.body = _tail_merged(node.body, ast.Return)
        self.lists = outer | _growing_lists(node)
        self.generic_visit(node)
        self.lists = outer
        return node

    def _test(self, node: Any) -> Any:
        """An expression of which only the truth matters."""
        if isinstance(node, ast.BoolOp) and _can_defer(node):
            return self._logic(node, self._test)
        return _expression("$.truth(TEST)", node, TEST=self.visit(node))

    def _given(self, node: Any) -> Any:
        """An argument, or what a loop runs over."""
        is_stored = isinstance(node, ast.Name | ast.Attribute)
        return (
            _expression("$.given(X)", node, X=self.visit(node)) if is_stored else self.visit(node)
        )

    def _fork(self, at: Any, test: Any, names: Any, yes: list[Any], no: list[Any]) -> list[Any]:
        self.forks += 1
        fork, names = f"__fork{self.forks}__", tuple(sorted(set(names)))
        assign = f"({''.join(name + ', ' for name in names)}) = " if names else ""
        template = (
            f"{fork} = $.fork(SITE, TEST, NAMES)\n"
            f"if {fork}.yes: YES\nif {fork}.both: {assign}{fork}.switch()\n"
            f"if {fork}.no: NO\nif {fork}.both: {assign}{fork}.join()"
        )
        no = no or _code("pass", at)
        return _code(template, at, SITE=self._site(at), TEST=test, NAMES=names, YES=yes, NO=no)

    def visit_If(self, node: ast.If) -> Any:
        sides = node.body + node.orelse
        if not _is_simple(sides):
            node.test = self._test(node.test)
            node.body, node.orelse = self._block(node.body), self._block(node.orelse)
            return node
        names, test = _assigned(sides), self._test(node.test)
        return self._fork(node, test, names, self._block(node.body), self._block(node.orelse))

    def visit_While(self, node: ast.While) -> Any:
        node.body = _tail_merged(node.body, ast.Continue)
        return self.generic_visit(node)

    def visit_For(self, node: ast.For) -> Any:
        """Where the length depends on the data, the body runs for every place there is room for."""
        node.body = _tail_merged(node.body, ast.Continue)
        if node.orelse or not _is_simple(node.body):
            return self.generic_visit(node)
        names, items = _assigned([node.target, *node.body]), self._given(node.iter)
        body = [ast.copy_location(ast.Assign([node.target], _expression("__item__", node)), node)]
        body = self._block(body + node.body)
        body = self._fork(node, _expression("__present__", node), names, body, [])
        template = "for __present__, __item__ in $.each(SITE, ITEMS): BODY"
        return _code(template, node, SITE=self._site(node), ITEMS=items, BODY=body)

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        if not _can_defer(node):
            return self.generic_visit(node)
        parts = {
            "TEST": self._test(node.test),
            "A": self.visit(node.body),
            "B": self.visit(node.orelse),
        }
        template = "$.either(SITE, TEST, lambda: A, lambda: B)"
        return _expression(template, node, SITE=self._site(node), **parts)

    def _logic(self, node: ast.BoolOp, visit: Any) -> Any:
        if not _can_defer(node):
            return self.generic_visit(node)
        *earlier, result = map(visit, node.values)
        template = f"$.logic(SITE, {isinstance(node.op, ast.And)}, FIRST, lambda: REST)"
        for value in reversed(earlier):
            result = _expression(template, node, SITE=self._site(node), FIRST=value, REST=result)
        return result

    def visit_BoolOp(self, node: ast.BoolOp) -> Any:
        return self._logic(node, self.visit)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        if isinstance(node.op, ast.Not):
            return _expression("True ^ TEST", node, TEST=self._test(node.operand))
        return self.generic_visit(node)

    def visit_Compare(self, node: ast.Compare) -> Any:
        """`a < b < c` is `a < b and b < c`, where `b` may be evaluated twice."""
        middle = _within(*node.comparators[:-1])
        if len(node.ops) == 1 or any(isinstance(x, ast.Call | ast.NamedExpr) for x in middle):
            return self.generic_visit(node)
        lefts = [node.left, *copy.deepcopy(node.comparators)]
        steps = zip(lefts, node.ops, node.comparators, strict=False)
        tests: list[Any] = [
            ast.copy_location(ast.Compare(a, [op], [b]), node) for a, op, b in steps
        ]
        return self.visit(ast.copy_location(ast.BoolOp(ast.And(), tests), node))

    def visit_ListComp(self, node: Any) -> Any:
        loop = node.generators[0]
        if len(node.generators) > 1 or loop.is_async or not _can_defer(node):
            return self.generic_visit(node)
        site, tests = (
            self._site(node),
            [_expression("__present__", node), *map(self._test, loop.ifs)],
        )
        item = self.visit(node.elt)
        for test in reversed(tests):
            item = _expression(
                "$.keep(SITE, TEST, lambda: ITEM)", node, SITE=site, TEST=test, ITEM=item
            )
        template = "$.collect(SITE, [ITEM for __present__, TARGET in $.each(SITE, ITEMS)])"
        parts = {"ITEM": item, "TARGET": loop.target, "ITEMS": self._given(loop.iter)}
        return _expression(template, node, SITE=site, **parts)

    def visit_Call(self, node: ast.Call) -> Any:
        function: Any = node.func
        self.used_at_once.update(keyword.value for keyword in node.keywords if keyword.arg == "p")
        is_append = isinstance(function, ast.Attribute) and function.attr == "append"
        if is_append and getattr(function.value, "id", None) in self.lists:
            node.args = [self.visit(argument) for argument in node.args]
            node.func = _expression("$.callee(F, True)", node, F=function)
            return node
        if len(node.args) == 1 and getattr(function, "id", "") in _CONSUMERS:
            (only,) = node.args
            if isinstance(only, ast.GeneratorExp):
                node.args = [ast.copy_location(ast.ListComp(only.elt, only.generators), only)]
        is_len = getattr(function, "id", "") == "len" and len(node.args) == 1
        if is_len and getattr(node.args[0], "id", None) in self.lists:
            node.args = [_expression("$.read(LIST, False)", node, LIST=node.args[0])]
            return node
        node.args = [*map(self._given, node.args)]
        node.func, node.keywords = self.visit(function), [*map(self.visit, node.keywords)]
        node.func = _expression("$.callee(F)", node, F=node.func)
        return node

    def visit_Name(self, node: ast.Name) -> Any:
        is_list = node.id in self.lists and isinstance(node.ctx, ast.Load)
        return _expression("$.read(LIST)", node, LIST=node) if is_list else node

    def visit_Subscript(self, node: Any) -> Any:
        if isinstance(node, ast.Subscript):
            self.used_at_once.add(node.value)
        is_at_once, site = node in self.used_at_once, self._site(node)
        may_vary = not isinstance(getattr(node, "slice", None), _FIXED_INDICES)
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Store):
            node.value = _expression("$.target(SITE, X)", node, SITE=site, X=node.value)
        elif may_vary and isinstance(node.ctx, ast.Load):
            template = f"$.source(SITE, X, {is_at_once})"
            node.value = _expression(template, node, SITE=site, X=node.value)
        return node

    visit_Attribute = visit_Subscript

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        self.generic_visit(node)
        if not isinstance(node.target, ast.Name):
            return node
        return [*_code(f"$.update({node.target.id})", node), node]


def _assigned(block: list[Any]) -> list[str]:
    """The variables that the block assigns. Those of a comprehension are its own."""
    names = _names(block, ast.Store)
    for node in _within(*block):
        for name in _names([node.target], ast.Store) if isinstance(node, ast.comprehension) else ():
            names.remove(name)
    return names


def _definitions(code: CodeType) -> Iterator[CodeType]:
    """The code of the `def`s and lambdas that the user wrote, in a fixed order."""
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            if _THUNK not in inner.co_varnames and inner.co_name not in ("<listcomp>", "<genexpr>"):
                yield inner
            yield from _definitions(inner)


def _compiled(statements: list[Any], filename: str) -> list[CodeType]:
    module = ast.fix_missing_locations(ast.Module(statements, []))
    return list(_definitions(compile(module, filename, "exec", dont_inherit=True)))


@lru_cache(maxsize=256)
def rewritten(code: CodeType) -> CodeType | None:
    """None if the source is not at hand, or is no longer that of the code."""
    filename, line = code.co_filename, code.co_firstlineno
    try:
        statements = ast.parse("".join(linecache.getlines(filename))).body
    except SyntaxError:
        return None
    own = [node for node in statements if (node.end_lineno or 0) >= line][:1]

    def namesakes(candidates: list[CodeType]) -> list[CodeType]:
        return [x for x in candidates if (x.co_name, x.co_firstlineno) == (code.co_name, line)]

    # A module's imports change how its calls compile; a notebook compiles each statement alone.
    for context in (statements, own):
        if code in (before := namesakes(_compiled(context, filename))):
            after = namesakes(_compiled([_Rewriter(filename).visit(own[0])], filename))
            new = after[before.index(code)] if len(after) == len(before) else None
            return new if new and new.co_freevars == code.co_freevars else None
    return None
