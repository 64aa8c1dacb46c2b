"""Telling from its text whether a statement may leave something in its session.

Nothing is parsed. Such words in a string that is left in only cost some work in vain.
"""

import re

_START = r"(?:[\s(]|/\*(?![!M])[^*]*\*/|--[^\n]*\n)*+"
_ORDINARY = re.compile(
    _START + r"(?:select|insert|update|delete|replace|merge|with|values|show|explain|copy|notify|begin|start"
    r"|commit|rollback|savepoint|release)\b"
)
_FOR_ONE_TRANSACTION = re.compile(_START + r"set\s+(?:local|transaction|constraints)\s")
_ANOTHER_STATEMENT = re.compile(r";\s*\S")
#: By a text that is quick to look for: what must then be found too.
_SIGNS = {
    "_lock": re.compile(r"get_lock|advisory_lock"),
    ":=": re.compile(":="),
    "@": re.compile(r"into\s*@"),
    "/*": re.compile(r"/\*m?!"),
    "temp": re.compile(r"into\s+(?:local\s+|global\s+)?temp|pg_temp"),
    "set_config": re.compile(r"set_config(?!\s*\([^()]*,\s*true\s*\))"),
}
#: In the body of a PostgreSQL function. A SET counts where a statement may begin, unlike an UPDATE's.
_SIGNS_IN_BODY = re.compile(
    r"\b(?:execute|prepare|listen|load|reset|discard|temp|temporary|pg_temp|with\s+hold)\b|advisory_lock"
    r"|(?:^|;|\*/|--[^\n]*\n|\b(?:begin|then|else|loop)\b)\s*set\s+(?!\s|local\s|constraints\s)"
)
#: A string, or in the group, something else in which a quote begins none.
_MYSQL_QUOTED = re.compile(
    r"""'(?:[^'\\]++|\\.)*+'|("(?:[^"\\]++|\\.)*+"|`[^`]*+`|/\*.*?\*/|(?:--\s|#)[^\n]*+)""", re.S
)
_READ = re.compile(_START + r"select\b")
#: Before a bracket: the words and functions that Django's queries are mostly made of.
_HARMLESS = {
    *("select", "from", "join", "on", "where", "having", "and", "or", "not", "in", "any", "all", "exists"),
    *("as", "by", "when", "then", "else", "over", "filter", "union", "like", "cast", "coalesce", "nullif"),
    *("count", "sum", "min", "max", "avg", "upper", "lower", "extract", "date_trunc", "now"),
}
_BEFORE_BRACKET = re.compile(r'(?<![\w$".])([\w$".]++)\s*\(')


def may_change_session(lowered: str) -> bool:
    """It doesn't know what the database's own functions, views and triggers do."""
    if not _ORDINARY.match(lowered) or _ANOTHER_STATEMENT.search(lowered):
        return True
    return any(hint in lowered and sign.search(lowered) for hint, sign in _SIGNS.items())


def body_may_change_session(lowered: str) -> bool:
    """On PostgreSQL. It doesn't know what the functions do that the body calls."""
    return bool(_SIGNS_IN_BODY.search(lowered) or _SIGNS["set_config"].search(lowered))


def without_mysql_strings(lowered: str) -> str:
    return _MYSQL_QUOTED.sub(lambda found: found[1] or "''", lowered)


def lasts_one_transaction(lowered: str) -> bool:
    """On PostgreSQL."""
    return bool(_FOR_ONE_TRANSACTION.match(lowered)) and not _ANOTHER_STATEMENT.search(lowered)


def only_reads(lowered: str) -> bool:
    """Whether it is one SELECT, which makes no table and calls nothing unusual by name."""
    if not lowered.startswith("select") or ";" in lowered or "into" in lowered:
        return False
    if "(" not in lowered:
        return True
    has_comment = "/*" in lowered or "--" in lowered
    return not has_comment and _HARMLESS.issuperset(_BEFORE_BRACKET.findall(lowered))


def is_read(lowered: str) -> bool:
    return _READ.match(lowered) is not None


def lower(statement: object) -> str:
    if isinstance(statement, bytes | bytearray):
        return statement.decode(errors="replace").lower()
    return str(statement).lower()
