"""Walks through the tokens of a statement."""

from relay.cdc.ddl.tokens import Token
from relay.model.schema import TableName


class NotUnderstood(Exception):
    pass


class TokenCursor:
    def __init__(self, tokens: list[Token], database: str) -> None:
        self._tokens = tokens
        self._at = 0
        self.database = database

    def __bool__(self) -> bool:
        return self._at < len(self._tokens)

    @property
    def keyword(self) -> str:
        return self._tokens[self._at].keyword if self else ""

    def rest(self) -> list[Token]:
        return self._tokens[self._at :]

    def take(self) -> Token:
        if not self:
            raise NotUnderstood
        self._at += 1
        return self._tokens[self._at - 1]

    def accept(self, *keywords: str) -> bool:
        """Consumes these keywords if all of them come next."""
        found = tuple(each.keyword for each in self._tokens[self._at : self._at + len(keywords)]) == keywords
        self._at += len(keywords) * found
        return found

    def accept_any(self, *keywords: str) -> bool:
        return any(self.accept(each) for each in keywords)

    def skip_past(self, keyword: str) -> bool:
        while self:
            if self.take().keyword == keyword:
                return True
        return False

    def skip_brackets(self) -> None:
        if self.accept("("):
            self.clauses()

    def identifier(self) -> str:
        if not (token := self.take()).is_identifier:
            raise NotUnderstood
        return token.text

    def table(self) -> TableName:
        first = self.identifier()
        return (first, self.identifier()) if self.accept(".") else (self.database, first)

    def clauses(self) -> list["TokenCursor"]:
        """The rest, up to an unmatched bracket, cut at the commas outside brackets."""
        clauses: list[list[Token]] = [[]]
        depth = 0
        while self:
            token = self.take()
            depth += (token.keyword == "(") - (token.keyword == ")")
            if depth < 0:
                break
            if depth == 0 and token.keyword in (",", ";"):
                clauses.append([])
            else:
                clauses[-1].append(token)
        return [TokenCursor(each, self.database) for each in clauses if each]
