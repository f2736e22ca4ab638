import weka.attributeSelection.*;
import weka.classifiers.bayes.NaiveBayes;
import weka.core.Instances;
import weka.core.converters.ConverterUtils.DataSource;

/** Times a WEKA selection. Arguments: job, ARFF file, repeats. Prints JSON. */
public class Weka {
    public static void main(String[] arguments) throws Exception {
        Instances data = DataSource.read(arguments[1]);
        data.setClassIndex(data.numAttributes() - 1);
        double best = Double.POSITIVE_INFINITY;
        String result = "";
        for (int repeat = 0; repeat < Integer.parseInt(arguments[2]); repeat++) {
            long start = System.nanoTime();
            result = arguments[0].equals("info-gain") ? gains(data) : subset(arguments[0], data);
            best = Math.min(best, (System.nanoTime() - start) / 1e9);
        }
        System.out.println("[" + best + ", " + result + "]");
    }

    static String gains(Instances data) throws Exception {
        InfoGainAttributeEval evaluator = new InfoGainAttributeEval();
        evaluator.buildEvaluator(data);
        double[] gains = new double[data.classIndex()];
        for (int i = 0; i < gains.length; i++) gains[i] = evaluator.evaluateAttribute(i);
        return java.util.Arrays.toString(gains);
    }

    static String subset(String job, Instances data) throws Exception {
        ASEvaluation evaluator = new CfsSubsetEval();
        GeneticSearch genetic = new GeneticSearch();
        genetic.setMaxGenerations(Integer.getInteger("generations", 20));
        ASSearch search = job.equals("cfs") ? new BestFirst() : genetic;
        if (job.equals("cfs-greedy")) search = new GreedyStepwise();
        if (job.equals("wrapper")) {
            WrapperSubsetEval wrapper = new WrapperSubsetEval();
            wrapper.setClassifier(new NaiveBayes());
            wrapper.setThreshold(-1); // one five-fold round per subset, as in ours
            evaluator = wrapper;
        }
        evaluator.buildEvaluator(data);
        return java.util.Arrays.toString(evaluator.postProcess(search.search(evaluator, data)));
    }
}
