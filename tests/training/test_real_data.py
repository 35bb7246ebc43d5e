import polars as pl

import recausal as rc


def test_coat(real_data):
    coat = rc.read_dataset("coat", real_data / "coat")
    given, test = rc.split(coat.random, test=0.9)
    model = rc.train(coat.log, given, coat.user_features, coat.item_features, trials=8)
    result = rc.evaluate(model, test, metrics=["auc", "ndcg@5"], positive=4)
    assert result["auc"].value > 0.79
    assert result["ndcg@5"].value > 0.59
    assert len(model.recommend(k=5)) == 290 * 5


def test_kuairand_beats_each_videos_click_rate(real_data):
    train, test = rc.split(rc.read_dataset("kuairand", real_data / "kuairand_pure").log, by="time")
    mean = train["is_click"].mean()
    rates = train.group_by("video_id").agg(score=(pl.col("is_click").sum() + 10 * mean) / (pl.len() + 10))
    baseline = (
        test.select("user_id", "video_id").unique().join(rates, on="video_id", how="left").fill_null(mean)
    )
    ours, theirs = (
        rc.evaluate(each, test, metrics=["uauc"])["uauc"].value for each in (rc.train(train), baseline)
    )
    assert ours >= theirs
