"""Removing, splitting and unindenting statements without losing a comment."""

from typing import Any

import libcst as cst

# LibCST prints an EmptyLine among statements, though its types do not provide for one.
Lines = cst.BaseStatement | cst.FlattenSentinel[Any]


def _comment_lines(trailing: cst.TrailingWhitespace) -> list[cst.EmptyLine]:
    return [cst.EmptyLine(comment=trailing.comment)] if trailing.comment else []


def unindented(block: cst.With) -> Lines:
    """The body of a `with` statement, to stand in its place."""
    body = block.body
    if isinstance(body, cst.SimpleStatementSuite):
        return cst.SimpleStatementLine(body.body, block.leading_lines, body.trailing_whitespace)
    body = cst.ensure_type(body, cst.IndentedBlock)
    before = [*block.leading_lines, *_comment_lines(body.header)]
    return cst.FlattenSentinel([*before, *body.body, *body.footer])


class Tidying(cst.CSTTransformer):
    """A transformer whose small statements may go, or turn into several."""

    def __init__(self) -> None:
        self.comments_above: list[cst.Comment] = []  # From inside the statement being replaced.

    def leave_SimpleStatementLine(
        self, original_node: cst.SimpleStatementLine, updated_node: cst.SimpleStatementLine
    ) -> Lines:
        moved = [cst.EmptyLine(comment=comment) for comment in self.comments_above]
        self.comments_above = []
        if moved:
            updated_node = updated_node.with_changes(
                leading_lines=[*updated_node.leading_lines, *moved]
            )
        if not updated_node.body:
            comments = _comment_lines(updated_node.trailing_whitespace)
            return cst.FlattenSentinel([*updated_node.leading_lines, *comments])
        if len(original_node.body) > 1 or len(updated_node.body) == 1:
            return updated_node
        lines = [cst.SimpleStatementLine([statement]) for statement in updated_node.body]
        lines[0] = lines[0].with_changes(leading_lines=updated_node.leading_lines)
        lines[-1] = lines[-1].with_changes(trailing_whitespace=updated_node.trailing_whitespace)
        return cst.FlattenSentinel(lines)

    def leave_IndentedBlock(
        self, original_node: cst.IndentedBlock, updated_node: cst.IndentedBlock
    ) -> cst.IndentedBlock:
        if any(isinstance(line, cst.BaseStatement) for line in updated_node.body):
            return updated_node
        return updated_node.with_changes(body=[*updated_node.body, cst.parse_statement("pass")])
