"""libclang's cursors and types, as `syntax` trees."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import count
from typing import Any, Literal

from clang import cindex
from clang.cindex import Cursor, CursorKind, LinkageKind, StorageClass, TLSKind, TypeKind

from eqsat.c import libclang
from eqsat.c.limits import MOST_FUNCTION
from eqsat.c.syntax import VOID, Array, CType, Field, Function, Node, Opaque, Pointer, Record, Unreadable, Variable
from eqsat.c.text import Span, Token
from eqsat.ir.types import BOOL, F32, F64, I32, TYPES, Type

_SIGNED = ("CHAR_S", "SCHAR", "SHORT", "INT", "LONG", "LONGLONG")
_UNSIGNED = ("CHAR_U", "UCHAR", "USHORT", "UINT", "ULONG", "ULONGLONG")
_OTHER_SCALARS = {"BOOL": BOOL, "FLOAT": F32, "DOUBLE": F64}
_ARRAYS = ("CONSTANTARRAY", "VARIABLEARRAY", "INCOMPLETEARRAY")
_PLAIN = {
    "CONDITIONAL_OPERATOR": "choice",
    "ARRAY_SUBSCRIPT_EXPR": "subscript",
    "INIT_LIST_EXPR": "list",
    "IF_STMT": "if",
    "SWITCH_STMT": "switch",
    "BREAK_STMT": "break",
    "CONTINUE_STMT": "continue",
    "RETURN_STMT": "return",
    "NULL_STMT": "block",
}
_NAMES = {
    "ASM_STMT": "assembly",
    "STRING_LITERAL": "a string",
    "INDIRECT_GOTO_STMT": "a computed goto",
    "GENERIC_SELECTION_EXPR": "_Generic",
}


class Converter:
    def __init__(self, span: Callable[[Cursor], Span]) -> None:
        self.span = span
        self._variables: dict[Cursor, Variable] = {}
        self._records: dict[Cursor, Record] = {}
        self._numbers = count()
        self._seen: set[int] = set()  # the offsets of the names that the function being converted uses
        self._size = 0  # of that function so far

    def function(self, cursor: Cursor) -> Function:
        self._seen, self._size = set(), 0
        parameters = tuple(map(self.variable, cursor.get_arguments()))
        children, span = list(cursor.get_children()), self.span(cursor)
        body = self.node(next(each for each in children if each.kind == CursorKind.COMPOUND_STMT))
        unseen = frozenset(token.text for token in body.span.tokens if token.start not in self._seen)
        obstacle = None
        if cursor.type.kind == TypeKind.FUNCTIONPROTO and cursor.type.is_function_variadic():
            obstacle = "takes any number of arguments"
        elif any("weak" in token.text for token in self._attributes(cursor)):
            obstacle = "is weak, so another file may replace it"
        return Function(
            cursor.spelling,
            parameters,
            self.type(cursor.result_type),
            body,
            span,
            (span, *self.named_types(cursor)),
            cursor.linkage == LinkageKind.INTERNAL,
            cursor.is_function_inlined(),
            obstacle,
            unseen,
        )

    def _attributes(self, cursor: Cursor) -> list[Token]:
        return [token for each in cursor.get_children() if each.kind.is_attribute() for token in self.span(each).tokens]

    # Types and declarations

    def type(self, written: cindex.Type) -> CType:
        type_ = written.get_canonical()
        kind = type_.kind.name
        if type_.is_volatile_qualified():
            return Opaque(type_.spelling)
        if kind in _SIGNED or kind in _UNSIGNED:
            return TYPES[f"{'i' if kind in _SIGNED else 'u'}{type_.get_size() * 8}"]
        if kind in _ARRAYS:
            return Array(self.type(type_.element_type), type_.element_count if kind == "CONSTANTARRAY" else None)
        match kind:
            case "ENUM":
                return self.type(type_.get_declaration().enum_type)
            case "POINTER":
                return Pointer(self.type(type_.get_pointee()))
            case "RECORD" if type_.get_size() > 0:
                return self._record(type_)
            case "VOID":
                return VOID
        return _OTHER_SCALARS.get(kind) or Opaque(type_.spelling)

    def _record(self, type_: cindex.Type) -> Record:
        def fields() -> dict[str, Field]:
            return {
                each.spelling: Field(
                    Opaque("bit-field") if each.is_bitfield() else self.type(each.type),
                    each.get_field_offsetof() // 8,
                    self._spans(each),
                )
                for each in type_.get_fields()
            }

        if (cursor := type_.get_declaration()) not in self._records:
            is_union, spans = cursor.kind == CursorKind.UNION_DECL, self._spans(cursor)
            spelling = cursor.type.spelling
            self._records[cursor] = Record(spelling, type_.get_size(), is_union, spans, fields)
        return self._records[cursor]

    def _spans(self, declaration: Cursor) -> tuple[Span, ...]:
        if declaration.location.is_in_system_header:
            return ()
        return self.span(declaration), *self.named_types(declaration)

    def named_types(self, cursor: Cursor) -> Iterator[Span]:
        """The definitions of the types that it names. Of a record, only the fields that are used matter."""
        for child in cursor.get_children():
            if child.kind == CursorKind.TYPE_REF:
                parts = child.referenced.walk_preorder()
                if not any(each.kind == CursorKind.FIELD_DECL for each in parts):
                    yield from self._spans(child.referenced)

    def variable(self, cursor: Cursor) -> Variable:
        if (first := cursor.canonical) in self._variables:
            return self._variables[first]
        self._seen.add(libclang.written_offset(cursor.location))
        type_, initial, spans = self.type(cursor.type), libclang.initializer(cursor), self._spans(cursor)
        storage: Literal["parameter", "local", "static"] = "local"
        if cursor.kind == CursorKind.PARM_DECL:
            storage = "parameter"
        elif cursor.linkage != LinkageKind.NO_LINKAGE or cursor.storage_class == StorageClass.STATIC:
            storage = "static"
        if storage == "static" and cursor.tls_kind != TLSKind.NONE:
            type_ = Opaque(f"thread-local {cursor.type.spelling}")
        if cursor.has_attrs() and any("cleanup" in token.text for token in self._attributes(cursor)):
            type_ = Opaque("variable with a cleanup")
        if spans and initial is not None and not isinstance(type_, Array) and spans[0].start < self.span(initial).start:
            spans = (spans[0]._replace(end=self.span(initial).start), *spans[1:])
        sizes = [each for each in cursor.get_children() if each.kind.is_expression() and each != initial]
        type_ = self._sized(type_, sizes[::-1], cursor.type) or type_
        if storage == "parameter" and isinstance(type_, Array):
            type_ = Pointer(type_.element)
        qualified = cursor.type.get_canonical()
        is_const = qualified.is_const_qualified() and not (storage == "parameter" and qualified.kind.name in _ARRAYS)
        variable = Variable(
            cursor.spelling, next(self._numbers), type_, storage, spans, is_const, qualified.is_restrict_qualified()
        )
        self._variables[first] = variable
        if initial is not None and (storage == "local" or (is_const and isinstance(type_, Type))):
            variable.initial = self.node(initial)
        return variable

    def _sized(self, type_: CType, sizes: list[Cursor], written: cindex.Type) -> CType | None:
        """The type with the lengths that its declarator gives, outermost first. None if they do not match up."""
        if isinstance(type_, Pointer) and written.kind == TypeKind.POINTER:
            target = self._sized(type_.target, sizes, written.get_pointee())
            return target and Pointer(target)
        written = written.get_canonical()
        if not isinstance(type_, Array):
            return None if sizes else type_
        if written.kind == TypeKind.INCOMPLETEARRAY:
            element = self._sized(type_.element, sizes, written.element_type)
            return element and Array(element, None)
        element = self._sized(type_.element, sizes[1:], written.element_type) if sizes else None
        return element and Array(element, self.node(sizes[0]) if type_.length is None else type_.length)

    # Statements and expressions

    def node(self, cursor: Cursor) -> Node:
        kind, span = cursor.kind.name, self.span(cursor)
        self._size += 1
        if self._size > MOST_FUNCTION:
            self._size = 0
            raise Unreadable(f"the function has over {MOST_FUNCTION:,} operators and operands", span.place)
        type_ = self.type(cursor.type) if cursor.kind.is_expression() else VOID
        below = [each for each in cursor.get_children() if each.kind.is_expression() or each.kind.is_statement()]

        def made(kind: str, data: Any = None, parts: list[Cursor] = below, relies: tuple[Span, ...] = ()) -> Node:
            return Node(kind, tuple(map(self.node, parts)), data, type_, span, relies)

        match kind:
            case "INTEGER_LITERAL" | "FLOATING_LITERAL" | "CHARACTER_LITERAL" | "CXX_BOOL_LITERAL_EXPR":
                return made("number", libclang.constant(cursor))
            case "CXX_UNARY_EXPR" if (size := libclang.constant(cursor)) is not None:
                return made("number", size, [], tuple(self._all_named(cursor)))
            case "PAREN_EXPR":
                return self.node(below[0])
            case "UNEXPOSED_EXPR" if len(below) == 1 and below[0].extent == cursor.extent and type_ != VOID:
                return made("cast", False)
            case "UNEXPOSED_EXPR" if [each.kind.name for each in cursor.get_children()][:-1] == ["MEMBER_REF"]:
                return made("field", next(cursor.get_children()).spelling)
            case "StmtExpr":
                return made("statements")
            case "CSTYLE_CAST_EXPR" if all(each.kind != CursorKind.UNARY_OPERATOR for each in below[:-1]):
                return made("cast", True, below[-1:], tuple(self.named_types(cursor)))
            case "COMPOUND_LITERAL_EXPR" if isinstance(type_, Record):
                return self.node(below[-1])
            case "DECL_REF_EXPR":
                return self._reference(cursor, made("unknown", f"the address of {cursor.spelling}"))
            case "MEMBER_REF_EXPR" if below:
                self._seen.add(libclang.written_offset(cursor.location))
                return made("member", cursor.spelling)
            case "UNARY_OPERATOR":
                return made("unary", libclang.unary_operator(cursor))
            case "BINARY_OPERATOR" | "COMPOUND_ASSIGNMENT_OPERATOR":
                return made("assign" if cursor.binary_operator.is_assignment else "binary", cursor.spelling)
            case "CALL_EXPR" if cursor.referenced is not None and self._is_direct(cursor, below):
                return made("call", cursor.spelling, list(cursor.get_arguments()))
            case "CALL_EXPR":
                return made("unknown", "a call through a pointer")
            case "COMPOUND_STMT":
                return Node("block", tuple(node for each in below for node in self._flat(each)), None, VOID, span)
            case "DECL_STMT" | "LABEL_STMT" | "CASE_STMT" | "DEFAULT_STMT":
                return Node("block", tuple(self._flat(cursor)), None, VOID, span)
            case "UNEXPOSED_STMT" if len(below) == 1:  # a statement with an attribute, or under `#pragma unroll`
                return self.node(below[0])
            case "GOTO_STMT":
                return made("goto", next(cursor.get_children()).spelling)
            case "FOR_STMT" | "WHILE_STMT" | "DO_STMT":
                return self._loop(kind, made("unknown", "a `for` that a macro writes with parts left out"))
        if kind in _PLAIN:
            return made(_PLAIN[kind])
        return made("unknown", _NAMES.get(kind, "this kind of " + ("expression" if type_ != VOID else "statement")))

    def _is_direct(self, call: Cursor, below: list[Cursor]) -> bool:
        """A call of what another call returns refers to that other's callee."""
        return bool(call.referenced.kind == CursorKind.FUNCTION_DECL and below and below[0].kind != call.kind)

    def _all_named(self, cursor: Cursor) -> Iterator[Span]:
        """The declarations that the size of an expression or a type may depend on."""
        for each in cursor.walk_preorder():
            if each.kind in (CursorKind.TYPE_REF, CursorKind.DECL_REF_EXPR, CursorKind.MEMBER_REF_EXPR):
                yield from self._spans(each.referenced)
                if isinstance(type_ := self.type(each.type), Record):
                    yield from type_.spans

    def _reference(self, cursor: Cursor, other: Node) -> Node:
        self._seen.add(libclang.written_offset(cursor.location))
        target = cursor.referenced
        if target.kind == CursorKind.ENUM_CONSTANT_DECL:
            return replace(other, kind="number", data=target.enum_value, relies=self._enumeration(target))
        if target.kind in (CursorKind.VAR_DECL, CursorKind.PARM_DECL):
            variable = self.variable(target)
            return Node("variable", (), variable, variable.type, other.span, variable.spans)
        return other

    def _enumeration(self, constant: Cursor) -> tuple[Span, ...]:
        """Its text, and that of the enumerations whose constants it uses."""
        whole = constant.semantic_parent
        used = (each.referenced for each in whole.walk_preorder() if each.kind == CursorKind.DECL_REF_EXPR)
        others = [each for each in used if each.kind == constant.kind and each.semantic_parent != whole]
        return *self._spans(whole), *(span for each in others for span in self._enumeration(each))

    def _flat(self, cursor: Cursor) -> Iterator[Node]:
        """A statement of a block, with each label and each declared variable as a statement of its own."""
        span, children = self.span(cursor), cursor.get_children()
        match cursor.kind.name:
            case "DECL_STMT":
                for variable in (self.variable(each) for each in children if each.kind == CursorKind.VAR_DECL):
                    initial = (variable.initial,) if variable.initial else ()
                    yield Node("declare", initial, variable, VOID, span, variable.spans)
            case "LABEL_STMT" | "CASE_STMT" | "DEFAULT_STMT":
                *values, statement = children
                head = span._replace(end=span.start + 1)
                if cursor.kind == CursorKind.LABEL_STMT:
                    yield Node("label", (), cursor.spelling, VOID, head)
                elif len(values) > 1:
                    yield Node("unknown", (), "a range of cases", VOID, head)
                else:
                    relies = tuple(each for value in values for node in self.node(value).walk() for each in node.relies)
                    yield Node("case", (), libclang.constant(values[0]) if values else None, VOID, head, relies)
                yield from self._flat(statement)
            case _:
                yield self.node(cursor)

    def _loop(self, kind: str, node: Node) -> Node:
        nothing, always = Node("block", (), None, VOID, node.span), Node("number", (), 1, I32, node.span)
        *parts, body = node.children[::-1] if kind == "DO_STMT" else node.children
        if kind != "FOR_STMT":
            parts = [nothing, parts[-1], nothing]
        elif len(parts) < 3:
            # libclang does not say which parts are missing, but the semicolons do.
            tokens = node.span._replace(end=body.span.start).tokens
            marks = [token.start for token in tokens if token.text == ";"]
            if len(marks) != 2 or tokens[0].text != "for":
                return node
            present = {sum(mark < part.span.start for mark in marks): part for part in parts}
            parts = [present.get(0, nothing), present.get(1, always), present.get(2, nothing)]
        return Node("do" if kind == "DO_STMT" else "for", (*parts, body), None, VOID, node.span)
