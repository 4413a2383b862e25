"""The executor that spreads work over Ray. No other folder imports Ray, and this file does not."""
