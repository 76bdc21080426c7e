"""The text on which language models are prompted and scored. It was written for dgcloud, so no model has memorised it.

Changing it makes stored perplexities incomparable.
"""

NATURAL_TEXT = """\
The ferry to the island leaves twice a day in winter, and only when the wind allows it. On the morning that Clara \
arrived, the sea was calm enough, but the captain waited twenty minutes for a van full of bread. Nobody on board \
complained. Most of the passengers knew one another, and they all knew that the shop had been empty since Monday.

She had come to repair the water pump at the school. It was an old machine, installed in 1987, and the company that \
made it no longer existed. A pump of this kind works by spinning a small wheel inside a metal case, which pushes the \
water outward and up the pipe. If air gets into the case, the wheel turns without moving anything, and the motor \
slowly becomes too hot.

"How long will it take?" the teacher asked.

"About three hours, if I have the right parts," Clara said. "If not, I will have to come back next week."

The children were supposed to be learning about fractions, but they took turns watching her through the window. She \
switched off the power, closed both valves, and laid the screws on a clean cloth in the order in which she had removed \
them. The cause of the trouble was easy to see: a rubber seal had cracked along one side.

Small communities often depend on equipment that a city would have replaced long ago. New systems are cheaper to run, \
but they cost more than a local council can raise in a single year, and the people who understand the old ones are \
retiring. Some regions now share a travelling engineer, who visits each village every few months and keeps a record \
of what is likely to fail next.

By two o'clock there was water in the kitchen again. Clara wrote down the size of the seal, left two spare ones in a \
jar, and showed the caretaker how to let the air out. Then she walked back to the harbour, where she learned that the \
wind had changed and the afternoon boat was cancelled. The teacher offered her a room for the night, and a bowl of \
fish soup, on the condition that she would explain to the class how the pump worked.
"""
