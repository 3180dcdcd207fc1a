"""The stated limits. Input past one of them is refused with a message that names it."""

MB = 1024 * 1024

WORKFLOW_BYTES = 10 * MB
WORKFLOW_NODES = 20_000
NESTING_DEPTH = 32
VALUE_DEPTH = 200
OUTPUT_BYTES = 64 * MB
EXPRESSION_CHARACTERS = 10_000
EXPRESSION_BYTES = 256 * MB
