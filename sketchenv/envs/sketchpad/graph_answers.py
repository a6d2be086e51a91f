"""The sentences that answer a question about connectivity or isomorphism."""

from sketchenv.chat.answers.readers import Choice, said_of

_NODE = r"(?:nodes? )?\d+"
_NODES = rf"they|them|(?:the |these )?(?:two |query )*nodes|{_NODE}(?: and {_NODE})?"
_BETWEEN = rf"(?: (?:between|joining|connecting|that joins|that connects) (?:{_NODES})| from {_NODE} to {_NODE})?"
_TO = rf"(?: (?:to|with|from) (?:{_NODE}|each other)| by (?:a|any) path)?"
_PATH = rf"(?:such )?(?:valid )?(?:path|route){_BETWEEN}"
_EXISTS = rf"(?:exists|does exist|can be found|(?:joins|connects) (?:{_NODES})){_BETWEEN}"
_THERE_IS = "there (?:is|exists|does exist)"
_LIE_IN = rf"(?:(?:{_NODES}) (?:are|lie|belong) )?(?:in |to )?"
CONNECTED = Choice(
    {
        "yes": "|".join(
            [
                "true",
                said_of(_NODES, "connected|reachable|joined") + _TO,
                rf"{_THERE_IS} an?y? {_PATH}|(?:a )?{_PATH} {_EXISTS}",
                rf"{_LIE_IN}the same (?:connected )?component",
            ]
        ),
        "no": "|".join(
            [
                "false",
                said_of(_NODES, "disconnected|unconnected|unreachable") + _TO,
                rf"(?:{_THERE_IS} )?no {_PATH}(?: {_EXISTS})?",
                rf"{_LIE_IN}(?:different|separate) (?:connected )?components",
            ]
        ),
    },
    two_sided=True,
)
_GRAPHS = "they|g|(?:the |these )?(?:two )?graphs(?: g and h)?|g and h"
_MAPPING = "isomorphism(?: between (?:them|g and h))?"
ISOMORPHIC = Choice(
    {
        "true": "|".join(
            [
                "yes|isomorphic = true",
                said_of(_GRAPHS, "isomorphic(?: to h)?"),
                rf"{_THERE_IS} an {_MAPPING}|an {_MAPPING} (?:exists|does exist)",
            ]
        ),
        "false": "|".join(
            [
                "no|isomorphic = false",
                said_of(_GRAPHS, "non[ -]?isomorphic"),
                rf"(?:{_THERE_IS} )?no {_MAPPING}(?: exists)?",
            ]
        ),
    },
    two_sided=True,
)
