"""The prices, and what follows from them and the calendar alone: availability, fills, costs and rounds."""
