# The paper's sizes, on a simulated scene of four bands that is large enough for them.
data: null
sizes: [1000, 2000, 3000, 4000, 5000, 6000, 7000, 8000, 9000, 10000, 11000, 12000]
features_per_split: [2]
