"""Worlds with a known truth."""

from recausal.simulate.audiences import Audience, audience
from recausal.simulate.bandits import Bandit, bandit
from recausal.simulate.campaigns import Campaign, campaign, pair_campaign, risky_campaign
from recausal.simulate.fatigue import Tiring, tiring
from recausal.simulate.feeds import feed
from recausal.simulate.groups import TwoGroups, two_groups
from recausal.simulate.hidden import HiddenConfounder, hidden_confounder
from recausal.simulate.hypes import Hype, hype
from recausal.simulate.observed import Confounded, confounded, drifting, exposed, watched
from recausal.simulate.rankers import ranked_lists
from recausal.simulate.searches import Searches, searches
from recausal.simulate.sequences import Journeys, chained_histories, noisy_histories, shown_lists
from recausal.simulate.shifts import Shift, moved, pushed, restless, spurious
from recausal.simulate.shops import Shop, shop
from recausal.simulate.stories import Stories, stories

__all__ = [
    "Audience",
    "Bandit",
    "Campaign",
    "Confounded",
    "HiddenConfounder",
    "Hype",
    "Journeys",
    "Searches",
    "Shift",
    "Shop",
    "Stories",
    "Tiring",
    "TwoGroups",
    "audience",
    "bandit",
    "campaign",
    "chained_histories",
    "confounded",
    "drifting",
    "exposed",
    "feed",
    "hidden_confounder",
    "hype",
    "moved",
    "noisy_histories",
    "pair_campaign",
    "pushed",
    "ranked_lists",
    "restless",
    "risky_campaign",
    "searches",
    "shop",
    "shown_lists",
    "spurious",
    "stories",
    "tiring",
    "two_groups",
    "watched",
]
