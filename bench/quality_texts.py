"""What `bench quality` has a model say."""

SENTENCES = (
    "Thank you for calling. How can I help you today?",
    "Your order left the warehouse this morning, and it should arrive before the weekend.",
    "I am sorry, I did not catch that. Could you say it again more slowly?",
    "The weather will be cold and windy tomorrow, so remember to bring a warm coat.",
    "I have booked a table for four people near the window.",
    "Please hold the line while I look for your account.",
    "If you would like to speak to a person, just tell me and I will transfer the call.",
    "The train to the airport leaves every twenty minutes from the second platform.",
    "We have changed your password and sent a message to your phone.",
    "Turn left at the next corner, then walk past the library until you see the river.",
    "Is there anything else that you would like to know about the new plan?",
    "Doctor Miller can see you on Thursday afternoon, if that works for you.",
)
# Even at 210 words a minute it outlasts the 40 s that Kyutai's model keeps in its ring.
LONG_TEXT = (
    "When the ferry stopped running, the people on the island had to learn how to manage alone. "
    "The baker counted her bags of flour and decided to make smaller loaves. "
    "A retired teacher repaired the old radio in the school, and every evening he read the weather report "
    "to anyone who came to listen. "
    "The children collected wood along the beach, while their parents took turns looking after the animals. "
    "For the first week, everybody complained. "
    "By the third, neighbors who had not spoken for years were sharing their dinner, and somebody had "
    "started a choir. "
    "Then one bright morning in April, a girl on the hill saw smoke above the water and ran down to tell "
    "the village. "
    "They all stood at the harbor and cheered as the boat came in. "
    "Later, many of them admitted that they had been a little sorry to see it, and the choir still meets "
    "every Sunday."
)
