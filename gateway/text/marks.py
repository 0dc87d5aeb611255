"""Characters by which one stage tells a later one what it has found.

They are from a private range that `simplify` drops from users' text, and none of them reaches a model.
"""

SPEAKERS = ("\ue001", "\ue002")
MASK = "\ue003"  # hidden characters, as in ****1234
YES, NO = "\ue004", "\ue005"  # a tick or a cross on its own
# The nth kind of block that is not spoken has the nth character from each of these.
FIRST_OPENER, FIRST_CLOSER = 0xE100, 0xE200
