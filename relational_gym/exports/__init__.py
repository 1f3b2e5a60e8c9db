"""The model and its episodes in other tools' formats."""
