"""Tables that the tests share."""

import numpy as np
import pandas as pd


def policies(n=300, seed=0, areas=4):
    rng = np.random.default_rng(seed)
    area = rng.permutation(np.arange(n) % areas)
    frame = pd.DataFrame(
        {
            "age": rng.uniform(18, 80, n),
            "power": rng.integers(4, 9, n),
            "area": np.array([f"a{i:03}" for i in range(areas)])[area],
            "fuel": rng.choice(["diesel", "electric", "petrol"], n),
            "young": rng.random(n) < 0.3,
            "years": rng.uniform(0.5, 3, n),
        }
    )
    frame["region"] = np.array([f"r{i % 3}" for i in range(areas)])[area]
    rate = np.exp(0.5 + 0.2 * np.sin(area) + 0.01 * frame.age + 0.2 * (frame.fuel == "diesel"))
    return frame.assign(claims=rng.poisson(rng.gamma(8, rate * frame.years / 8)))
